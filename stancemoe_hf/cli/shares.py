"""Estimate the share of a corpus that holds each stance.

Counting predicted labels is biased by the model's errors. This corrects for them, and gives 95% intervals.
"""

import argparse
import json
import logging
import textwrap

from ..runtime.terminal import align

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the folder that training wrote")
    parser.add_argument("predictions", metavar="PREDICTIONS", help="the file that `stancemoe predict` wrote with it")
    parser.add_argument("--by", metavar="COLUMN", help="give the shares for each value of this column, such as a week")
    parser.add_argument("--json", action="store_true", help="print one object for each label and group, from 0 to 1")
    parser.add_argument("--plot", metavar="FILE", help="also draw the shares in a .png, .svg or .pdf file")
    parser.add_argument("--encoding", metavar="NAME", help="of a text file (default: UTF-8, UTF-16 or Windows-1252)")


def run(args: argparse.Namespace) -> None:
    from ..tasks.shares import ASSUMPTION, shares

    rows = shares(args.model, args.predictions, args.by, plot=args.plot, encoding=args.encoding)
    if args.json:
        print(json.dumps(rows, indent=2))
        logger.info(ASSUMPTION)
        return
    lines = [[*([args.by] if args.by else []), "label", "of posts", "share", "95% interval", "counted"]]
    for row in rows:
        group = [row["group"] or "(blank)"] if args.by else []
        figures = [f"{row['share']:.1%}", f"{row['low']:.1%} to {row['high']:.1%}", f"{row['counted']:.1%}"]
        lines.append([*group, row["label"], f"{row['posts']:,}", *figures])
    print(f"{align(lines)}\n\n{textwrap.fill(ASSUMPTION, 100)}")
