"""The options and the printing that `shares` and `regress` share."""

import argparse
import json
import logging
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..runtime.terminal import align
from .options import add_overwrite_option, columns_from

if TYPE_CHECKING:
    from ..tasks.estimation.results import Results

logger = logging.getLogger(__name__)

SHARED = ("checked", "weight", "cluster", "subset", "assume_unseen", "output", "export", "overwrite")


def add_estimate_options(parser: argparse.ArgumentParser, *, needs_checked: bool) -> None:
    parser.add_argument(
        "--checked", metavar="SHEET", action="append", required=needs_checked, help="a coded sheet; may be repeated"
    )
    parser.add_argument("--weight", metavar="COLUMN", help="count each post by this number, such as its likes")
    parser.add_argument("--cluster", metavar="COLUMN", help="posts with one value belong together, such as an author's")
    parser.add_argument(
        "--assume-unseen", action="store_true", help="a model from elsewhere was not trained on the checked posts"
    )
    parser.add_argument("--subset", action="store_true", help="the predictions are meant to be part of the corpus")
    parser.add_argument("--json", action="store_true", help="print one object a row, with figures from 0 to 1")
    parser.add_argument("--output", metavar="FILE", help="also save the results as a table, such as a .csv or .xlsx")
    parser.add_argument("--export", metavar="FILE", help="also save the table that R's dsl and ppi_py need")
    add_overwrite_option(parser)


def estimate_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in SHARED} | {"columns": columns_from(args)}


def shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def interval(row: dict[str, Any], form: str) -> str:
    return "-" if row["low"] is None else f"{row['low']:{form}} to {row['high']:{form}}"


def print_results(results: "Results", lines: Sequence[Sequence[str]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(results, indent=2))
        logger.info(results.methods)
    else:
        methods = "".join(letter if letter.isprintable() else " " for letter in results.methods)
        print(f"{align(lines)}\n\n{textwrap.fill(methods, 100, break_on_hyphens=False)}")
