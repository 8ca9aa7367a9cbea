"""Train a fold ensemble on labelled posts.

Run the same command again after a stop, and it keeps the folds that were finished.
"""

import argparse
from typing import Any

from ..runtime.terminal import align, describe
from .options import SOURCE_HELP, add_column_options, columns_from

OVERRIDES: dict[str, tuple[Any, str, str]] = {
    "encoder": (str, "ID", "a Hub model or a folder"),
    "folds": (int, "N", "how many models the ensemble has"),
    "epochs": (int, "N", "passes over a fold's rows"),
    "max_length": (int, "N", "the tokens read of a post and its target"),
    "seed": (int, "N", "of the folds, the first weights and the order of the rows"),
    "cue_words": (str, "FILE", "reporting words such as 'claims', one a line"),
    "contrast_words": (str, "FILE", "contrast markers such as 'but', one a line"),
}


def add_arguments(parser: argparse.ArgumentParser, *, needs_test: bool = False) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=f"{SOURCE_HELP}; several are joined")
    parser.add_argument("--output", metavar="DIR", required=True, help="a new folder for the result")
    parser.add_argument("--test", metavar="FILE", required=needs_test, help="labelled posts to score, never trained on")
    recipe = parser.add_argument_group("recipe", "Options override the recipe.")
    recipe.add_argument(
        "--recipe",
        metavar="NAME|FILE",
        default="default",
        help="default, medium, fast, small, multilingual, paper or a YAML file",
    )
    for name, (kind, metavar, text) in OVERRIDES.items():
        recipe.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)
    add_column_options(parser, group=True)


def training_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("test", "recipe", "target", *OVERRIDES)} | {
        "columns": columns_from(args)
    }


def run(args: argparse.Namespace) -> None:
    from ..runtime.devices import process_state
    from ..stats.coders import describe_agreement
    from ..tasks.train import train

    record = train(args.data, args.output, **training_options(args))
    scores = record.metrics
    if not process_state().is_main_process:
        return
    print(f"Out of fold\n\n{describe(scores['out_of_fold'])}\n")
    if coders := scores["out_of_fold"].get("coders"):
        print(describe_agreement(coders), end="\n\n")
    beside = [
        [name, f"{theirs['rows']:,}", f"{100 * theirs['f1']:.1f}", f"{100 * record.f1_beside(name):.1f}"]
        for name, theirs in record.baselines.items()
    ]
    print(align([["baseline", "rows", "its f1", "this model's"], *beside]), end="\n\n")
    if curve := record.learning_curve:
        points = ([f"{point['labels']:,}", f"{100 * point['f1']:.1f}"] for point in curve)
        print(align([["learning curve: labels", "f1 of a linear probe"], *points]), end="\n\n")
    if "test" in scores:
        spread = ", ".join(f"{k} {100 * x['mean']:.1f} ± {100 * x['std']:.1f}" for k, x in scores["test_folds"].items())
        print(f"Test, the ensemble\n\n{describe(scores['test'])}\n\nTest, single folds: {spread}\n")
    print(f"The model is in {args.output}")
