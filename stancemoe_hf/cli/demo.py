"""Train a small ensemble on built-in posts, and show its predictions and its report.

The posts, about an invented town's bridge and ferry, are model-written and model-labelled.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", default="stancemoe-demo", help="default: stancemoe-demo")
    parser.add_argument("--encoder", metavar="ID", help="a Hub model or a folder")


def run(args: argparse.Namespace) -> None:
    from ..demo import EXAMPLES, demo

    answers, page = demo(args.output, encoder=args.encoder)
    print(f'pipeline("text-classification", model="{page.with_name("model").as_posix()}")\n')
    for post, answer in zip(EXAMPLES, answers, strict=True):
        print(f"{answer['label']:<11} {answer['score']:.2f}  {post}")
    print(f"\nThe training posts are model-written and model-labelled.\nOpen the report: {page}")
