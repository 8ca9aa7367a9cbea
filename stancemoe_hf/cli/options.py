"""Options that several commands share."""

import argparse
from dataclasses import fields

from ..data import Columns

SOURCE_HELP = (
    "a CSV, TSV, TXT, workbook, JSON (Lines), Stata or Parquet file, or a Hub data set as hf:NAME:CONFIG:SPLIT"
)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add MODEL and --precision, for a command that runs a trained model."""
    parser.add_argument("model", metavar="MODEL", help="a model's folder, or its name on the Hub")
    parser.add_argument(
        "--precision", metavar="NAME", default="auto", help="fp32, bf16, int8 or auto, the fastest that works here"
    )


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files that you wrote or edited, too")


def add_column_options(
    parser: argparse.ArgumentParser,
    *,
    label: bool = True,
    target: bool = True,
    one_target: bool = True,
    group: bool = False,
) -> None:
    """Add --text-column and --encoding, and as asked --label-column, --target-column with --target, --group-column."""
    options = parser.add_argument_group("columns", "The usual names (text, label, target, ...) need no option.")
    options.add_argument("--text-column", metavar="C", help="the column of posts")
    if label:
        options.add_argument(
            "--label-column", metavar="C", action="append", help="the column of labels; repeat it for each coder"
        )
        options.add_argument("--coder-column", metavar="C", help="who gave the label, where each row is one vote")
    if target:
        either = options.add_mutually_exclusive_group()
        either.add_argument("--target-column", metavar="C", help="the column that says what each stance is about")
        if one_target:
            either.add_argument("--target", metavar="TEXT", help="one target for all rows")
        options.add_argument(
            "--no-target-column",
            dest="target_column",
            action="store_const",
            const="",
            help="the column called target or topic means something else",
        )
    if group:
        options.add_argument("--group-column", metavar="C", help="rows that share this value stay in the same fold")
    options.add_argument("--encoding", metavar="NAME", help="of text files (default: judged from the file)")


def columns_from(args: argparse.Namespace) -> Columns:
    named = {field.name: getattr(args, f"{field.name}_column", None) for field in fields(Columns)}
    return Columns(**named | {"encoding": args.encoding})
