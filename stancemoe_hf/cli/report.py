"""Write a self-contained HTML report on a trained model.

It gives a verdict, scores beside baselines, calibration, explained errors and a methods paragraph. The labels most
likely to be wrong also go to NAME-suspect-labels.csv beside it. Both files hold posts.
"""

import argparse

from .options import add_overwrite_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the folder that training wrote")
    parser.add_argument("--output", metavar="FILE.html", required=True, help="the page to write")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    from ..tasks.report.page import report

    print(f"The report is in {report(args.model, args.output, overwrite=args.overwrite)}")
