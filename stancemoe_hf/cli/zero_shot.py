"""Make a model from a target alone, with no labelled posts.

Its scores are not calibrated. To publish shares from it, check a sample: see `sample` and `shares --checked`.
"""

import argparse

from ..model.errors import StanceMoEError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", required=True, help="a new folder for the model")
    parser.add_argument("--target", metavar="TEXT", help="what the stance is about (default: each post's own target)")
    parser.add_argument("--labels", metavar="A,B,...", help="default: favor,against,neutral; Pro-X labels work too")
    parser.add_argument(
        "--claim",
        metavar="LABEL=SENTENCE",
        action="append",
        default=[],
        help="the hypothesis that a post with this label supports; repeat it for each label but a neutral one",
    )
    parser.add_argument(
        "--recipe", metavar="NAME|FILE", default="default", help="default, medium, small or multilingual"
    )
    parser.add_argument("--encoder", metavar="ID", help="an entailment model on the Hub or in a folder")


def run(args: argparse.Namespace) -> None:
    claims = {label.strip(): sentence for label, _, sentence in (claim.partition("=") for claim in args.claim)}
    if len(claims) < len(args.claim) or not all(claims.values()):
        raise StanceMoEError('Give each label one claim, as in --claim "favor=The author wants a bridge."')

    from ..tasks.zero_shot import zero_shot

    options = {name: getattr(args, name) for name in ("target", "labels", "recipe", "encoder")}
    print(f"The model is in {zero_shot(args.output, claims=claims, **options)}")
