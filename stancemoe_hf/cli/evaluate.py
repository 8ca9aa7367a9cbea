"""Score a model on labelled posts.

Prints overall and per-class scores with bootstrap intervals, scores by target, and the confusion matrix.
"""

import argparse
import json

from ..runtime.terminal import describe
from .options import SOURCE_HELP, add_column_options, add_model_options, columns_from
from .predict import add_ask_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("data", metavar="DATA", nargs="+", help=SOURCE_HELP)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, from 0 to 1")
    add_ask_option(parser)
    add_column_options(parser, group=True)


def run(args: argparse.Namespace) -> None:
    from ..stats.coders import describe_agreement
    from ..tasks.evaluate import evaluate

    scores = evaluate(
        args.model, args.data, columns=columns_from(args), target=args.target, ask=args.ask, precision=args.precision
    )

    print(json.dumps(scores, indent=2) if args.json else describe(scores))
    if "coders" in scores and not args.json:
        print("\n" + describe_agreement(scores["coders"]))
