"""Draw posts at random into a sheet to code by hand.

The coded sheet corrects `shares` and `regress`, and is a training file too. It never shows a model's guess.
"""

import argparse

from .options import SOURCE_HELP, add_column_options, add_overwrite_option, columns_from

OPTIONS = ("by", "labels", "exclude", "seed", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help=f"the posts or their predictions: {SOURCE_HELP}")
    parser.add_argument("--output", metavar="SHEET", required=True, help="an .xlsx file, with a drop-down, or a .csv")
    parser.add_argument("--size", metavar="N", type=int, default=300, help="the posts to draw (default: %(default)s)")
    parser.add_argument("--by", metavar="COLUMN", action="append", help="draw evenly from its groups; may be repeated")
    parser.add_argument("--labels", metavar="A,B,…", help="the drop-down's choices (default: those of the predictions)")
    parser.add_argument(
        "--exclude", metavar="SHEET", action="append", help="an earlier sheet to extend; may be repeated"
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="another seed gives another sample")
    add_overwrite_option(parser)
    add_column_options(parser, label=False, target=False)


def run(args: argparse.Namespace) -> None:
    from ..tasks.sample import sample

    options = {name: getattr(args, name) for name in OPTIONS}
    print(sample(args.corpus, args.output, args.size, columns=columns_from(args), **options))
