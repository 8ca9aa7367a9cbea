"""Upload a model to the Hugging Face Hub, privately unless --public.

The weights, code, tokenizer and card go up. The run record, which holds your posts, never does.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder")
    parser.add_argument("repo", metavar="REPO", help="such as your-name/my-model")
    parser.add_argument("--public", action="store_true", help="let anyone see a new repo")


def run(args: argparse.Namespace) -> None:
    from ..store.hub import push

    print(push(args.model, args.repo, public=args.public))
