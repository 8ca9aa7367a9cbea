"""Estimate the share of a corpus that holds each stance.

Counting predicted labels is biased by the model's errors. This corrects for them, and gives 95% intervals.
With a coded sheet from `stancemoe sample`, that holds for any classifier and any corpus.
"""

import argparse

from .estimating import add_estimate_options, estimate_options, interval, print_results, shown
from .options import add_column_options

OWN = ("period", "differences", "assume_alike", "target", "plot")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?", help="the model's folder; optional with --checked")
    parser.add_argument("predictions", metavar="PREDICTIONS", help="the file that `stancemoe predict` wrote")
    parser.add_argument(
        "--by", metavar="COLUMN", action="append", help="a share for each value; repeat it to cross them"
    )
    parser.add_argument("--period", choices=("day", "week", "month", "year"), help="bin a column of dates")
    parser.add_argument("--differences", action="store_true", help="give the differences between the groups")
    parser.add_argument("--plot", metavar="FILE", help="also draw the shares in a .png, .svg or .pdf file")
    add_estimate_options(parser, needs_checked=False)
    parser.add_argument(
        "--assume-alike", action="store_true", help="without --checked, take the corpus to be like the labelled posts"
    )
    add_column_options(parser)


def run(args: argparse.Namespace) -> None:
    from ..tasks.shares import shares

    own = {name: getattr(args, name) for name in OWN}
    rows = shares(args.model, args.predictions, args.by, **own, **estimate_options(args))
    grouped = "group" in rows[0]
    heading = [" / ".join(args.by or [args.period])] if grouped else []
    if args.differences:
        lines = [[*heading, "minus", "label", "difference", "95% interval"]]
        for row in rows:
            names = [row["group"] or "(blank)", row["versus"] or "(blank)", row["label"]]
            lines.append([*names, shown(row["difference"], "+.1%"), interval(row, "+.1%")])
    else:
        counts = {"posts": "of posts", "checked": "checked"} if args.checked else {"posts": "of posts"}
        lines = [[*heading, "label", *counts.values(), "share", "95% interval", "counted"]]
        for row in rows:
            figures = [shown(row["share"], ".1%"), interval(row, ".1%"), shown(row["counted"], ".1%")]
            group = [row["group"] or "(blank)"] if grouped else []
            lines.append([*group, row["label"], *(f"{row[name]:,}" for name in counts), *figures])
    print_results(rows, lines, args.json)
