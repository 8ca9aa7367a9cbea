"""Estimate the effects of your own columns on a stance.

A regression on predicted labels shrinks effects. This corrects it by a coded sheet from `stancemoe sample`.
"""

import argparse

from .estimating import add_estimate_options, estimate_options, interval, print_results, shown
from .options import add_column_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "predictions", metavar="PREDICTIONS", help="what `stancemoe predict` or another classifier wrote"
    )
    parser.add_argument("--label", metavar="LABEL", required=True, help="the stance to explain")
    parser.add_argument(
        "--on", metavar="COLUMN", nargs="+", action="extend", required=True, help="columns of numbers or categories"
    )
    add_estimate_options(parser, needs_checked=True)
    parser.add_argument("--model", metavar="MODEL", help="if it was trained on checked posts, on another computer")
    add_column_options(parser, target=False)


def run(args: argparse.Namespace) -> None:
    from ..tasks.regress import regress

    rows = regress(args.predictions, label=args.label, on=args.on, model=args.model, **estimate_options(args))
    lines = [[row["term"], shown(row["estimate"], "+#.3g"), interval(row, "+#.3g")] for row in rows]
    print_results(rows, [["term", "estimate", "95% interval"], *lines], args.json)
