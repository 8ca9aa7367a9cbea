"""Label every row of a table.

The output holds the input's rows and columns, with predicted_label, score and the score of each label. If the run is
stopped, the same command goes on from where it was.
"""

import argparse
from pathlib import Path

from ..model.errors import StanceMoEError
from .options import SOURCE_HELP, add_column_options, add_model_options, add_overwrite_option, columns_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("input", metavar="INPUT", help=SOURCE_HELP)
    parser.add_argument("--output", metavar="FILE", type=Path, help="a .csv, .tsv, .xlsx, .jsonl or .parquet file")
    add_ask_option(parser)
    parser.add_argument(
        "--min-precision",
        metavar="P",
        type=float,
        help="add a column `unsure`, so that at least this share (such as 0.9) of the other rows is right",
    )
    parser.add_argument(
        "--submission",
        metavar="ZIP",
        nargs="?",
        const="",
        help="write the shared task's zip (default: prediction.zip, beside the output if there is one)",
    )
    add_overwrite_option(parser)
    add_column_options(parser, label=False)


def add_ask_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ask", metavar="LARGE", help="a large model that answers the posts which MODEL is unsure of")


def run(args: argparse.Namespace) -> None:
    output, submission = args.output, args.submission
    if output is None and submission is None:
        raise StanceMoEError("Name the file to write with --output, such as --output predictions.csv.")
    if submission == "":
        if output and output.suffix.lower() == ".zip":
            output, submission = None, output
        else:
            submission = (output.parent if output else Path()) / "prediction.zip"

    from ..tasks.predict import predict

    predict(
        args.model,
        args.input,
        output,
        columns=columns_from(args),
        target=args.target,
        ask=args.ask,
        min_precision=args.min_precision,
        precision=args.precision,
        submission=submission,
        overwrite=args.overwrite,
    )
