"""Run a small study on built-in posts: from no labels to shares, then a trained model and its report.

The posts, about an invented town's bridge and ferry, are model-written and model-labelled.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", default="stancemoe-demo", help="default: stancemoe-demo")
    parser.add_argument("--encoder", metavar="ID", help="a Hub model or a folder")


def run(args: argparse.Namespace) -> None:
    from ..data import open_table
    from ..demo import CHECKED_POSTS, EXAMPLES, demo

    answers, page = demo(args.output, encoder=args.encoder)
    if (estimates := page.with_name("shares.csv")).exists():
        print(f"Shares from a zero-shot model, corrected by {CHECKED_POSTS} checked posts\n")
        with open_table(estimates) as table:
            for row in (dict(zip(table.columns, row.cells, strict=True)) for row in table):
                share, low, high, counted = (f"{float(row[x]):.0%}" for x in ("share", "low", "high", "counted"))
                print(f"{row['label']:<11} {share} ({low} to {high}); counting its labels gives {counted}")
        print("\nThe model that was trained on all the labels")
    print(f'pipeline("text-classification", model="{page.with_name("model").as_posix()}")\n')
    for post, answer in zip(EXAMPLES, answers, strict=True):
        print(f"{answer['label']:<11} {answer['score']:.2f}  {post}")
    print(f"\nThe posts are model-written and model-labelled.\nOpen the report: {page}")
