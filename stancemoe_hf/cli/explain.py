"""Show why a model gives a post its label.

Prints the words that matter most, the cues and contrast markers, the gate weights and each expert's share.
"""

import argparse
import json
import textwrap
from typing import Any

from ..runtime.terminal import align


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's folder, or its name on the Hub")
    parser.add_argument("texts", metavar="TEXT", nargs="+", help="a post, in quotes")
    parser.add_argument("--target", metavar="TEXT", help="what the stance is about, if the model reads a target")
    parser.add_argument("--words", metavar="N", type=int, default=5, help="the most words to name (default: 5)")
    parser.add_argument("--precision", metavar="NAME", default="auto", help="fp32, or auto, which is faster")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each post")


def run(args: argparse.Namespace) -> None:
    from ..tasks.explain import explain

    explanations = explain(args.model, args.texts, target=args.target, words=args.words, precision=args.precision)
    print(json.dumps(explanations, indent=2) if args.json else "\n\n\n".join(map(_describe, explanations)))


def _describe(found: dict[str, Any]) -> str:
    def signed(logits: dict[str, float]) -> list[str]:
        return [f"{logit:+.2f}" for logit in logits.values()]

    heading = [*textwrap.wrap(found["text"], 100, max_lines=6), f"-> {found['label']}, score {found['score']:.1%}"]
    heading += ["The post is long, so the model read only part of it."] * found["shortened"]
    words = [[entry["word"], f"{100 * entry['effect']:.1f}"] for entry in found["words"]]
    markers = [f"{key.replace('_', ' ')}: {', '.join(found[key]) or 'none'}" for key in ("cues", "contrast_markers")]
    gate = {name: f"{weight:.1%}" for name, weight in found["gate_weights"].items()}
    experts = [[name, gate.get(name, ""), *signed(logits)] for name, logits in found["expert_logits"].items()]
    tables = [
        [[line] for line in heading],
        [["word", "points the score falls without it"], *words] if words else [["words: none"]],
        [[line] for line in markers] if gate else [],
        [["expert", "gate", *found["logits"]], *experts, ["logits (sum)", "", *signed(found["logits"])]],
    ]
    return "\n\n".join(map(align, filter(None, tables)))
