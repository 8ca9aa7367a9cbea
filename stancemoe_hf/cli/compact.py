"""Distil a model into one small, fast model.

The more unlabelled posts it gets, the closer it comes to its teacher.
"""

import argparse

from .options import SOURCE_HELP, add_column_options, columns_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the folder that `stancemoe train` or `zero-shot` wrote")
    parser.add_argument("--output", metavar="DIR", required=True, help="a new folder for the small model")
    parser.add_argument("--unlabelled", metavar="FILE", help=f"posts like those to be labelled: {SOURCE_HELP}")
    parser.add_argument("--test", metavar="FILE", help="labelled posts to score both on (default: MODEL's own)")
    parser.add_argument("--encoder", metavar="ID", help="the small model's encoder")
    parser.add_argument("--epochs", metavar="N", type=int, help="passes over the posts")
    parser.add_argument("--seed", metavar="N", type=int, help="of the first weights and the order of the rows")
    add_column_options(parser, one_target=False)


def run(args: argparse.Namespace) -> None:
    from ..runtime.devices import process_state
    from ..tasks.compact import compact, describe

    options = {name: getattr(args, name) for name in ("unlabelled", "test", "encoder", "epochs", "seed")}
    measured = compact(args.model, args.output, columns=columns_from(args), **options)
    if process_state().is_main_process:
        print(f"The compact model is in {args.output}", *describe(measured), sep="\n")
