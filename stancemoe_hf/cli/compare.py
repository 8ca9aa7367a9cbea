"""Compare StanceMoE with baselines and ablations, and write the paper's tables.

Run it again on the same folder to continue after a stop, or to add methods or seeds.
"""

import argparse

from . import train
from .options import add_overwrite_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    train.add_arguments(parser, needs_test=True)
    study = parser.add_argument_group("study")
    study.add_argument(
        "--methods",
        metavar="A,B,...",
        help="some of lr, mnb, svm, rf, bilstm, tan, gcae, crossnet, encoder, stacked, fusion, stancemoe "
        "(default: all of these); also encoder-mean, or an ablation such as without-cnn",
    )
    study.add_argument("--ablations", action="store_true", help="add each expert's removal, and eq. 8 as printed")
    study.add_argument("--seeds", type=int, default=1, metavar="N", help="how many times to train each method")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    from ..runtime.devices import process_state
    from ..study.paper_tables import summary
    from ..tasks.compare import compare

    study = {name: getattr(args, name) for name in ("methods", "ablations", "seeds", "overwrite")}
    results = compare(args.data, args.output, **study, **train.training_options(args))
    if process_state().is_main_process:
        print(f"{summary(results)}\n\nThe tables, plots and predictions are in {args.output}")
