"""Upload a model to the Hugging Face Hub, privately unless --public.

The weights, code, tokenizer, graphs and card go up. The run record and your other files never do.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder")
    parser.add_argument("repo", metavar="REPO", help="such as your-name/my-model")
    parser.add_argument("--public", action="store_true", help="let anyone see a new repo, or write to a public one")


def run(args: argparse.Namespace) -> None:
    from ..store.hub import push

    print(push(args.model, args.repo, public=args.public))
