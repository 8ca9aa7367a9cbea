"""Sets the default path, a reduced precision and a cascade against float32: speed, labels kept and F1.

    python benchmarks/precision.py MODEL DATA --rows 300
    python benchmarks/precision.py MODEL DATA --rows 300 --small my-small-model --precision bf16

Each route is `stancemoe predict` on the same rows of DATA, timed file to file. Loading is a large part of so short a
run, so each also labels one post, and "without start" is the rate with that time taken off, which a long run nears.
F1 needs labels in DATA. A CPU without bf16 instructions is very slow in bf16.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from processes import measure

from stancemoe_hf import StanceMoEError, StanceMoETokenizer
from stancemoe_hf.data import Columns, Posts, read_posts
from stancemoe_hf.runtime.terminal import align
from stancemoe_hf.stats.metrics import calibration_error, macro_f1
from stancemoe_hf.store.locating import read_config

COMMAND = Path(sys.executable).with_name("stancemoe")


def read_sample(args: argparse.Namespace, labels: list[str]) -> Posts:
    needs_target = bool(StanceMoETokenizer.from_pretrained(args.model).question.needs_target)
    columns = Columns(text=args.text_column, label=args.label_column)
    try:
        posts = read_posts(args.data, columns, with_targets=needs_target, known_labels=labels)
    except StanceMoEError as error:
        print(f"No F1: {error}", file=sys.stderr)
        posts = read_posts(args.data, columns, with_targets=needs_target, labelled=False)
    return posts.take(np.random.default_rng(0).permutation(len(posts))[: args.rows])


def run(route: list[str], posts: Posts) -> tuple[pd.DataFrame, float, float]:
    """The predictions, the seconds and the peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        table = pd.DataFrame({"text": posts.texts} | ({"target": posts.targets} if posts.targets else {}))
        table.to_json(source, orient="records", lines=True)
        _, seconds, memory = measure([COMMAND, "predict", route[0], source, *route[1:], "--output", output])
        return pd.read_json(output, lines=True), seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--small", help="a compact model that MODEL taught, to run alone and in a cascade")
    parser.add_argument("--precision", action="append", choices=["bf16", "int8"], default=[])
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--text-column")
    parser.add_argument("--label-column")
    args = parser.parse_args()
    labels = [label for _, label in sorted(read_config(args.model)["id2label"].items(), key=lambda x: int(x[0]))]
    posts = read_sample(args, labels)
    gold = posts.labels and np.array([labels.index(label) for label in posts.labels])
    routes = {name: [args.model, "--precision", name] for name in ("fp32", *args.precision)} | {"default": [args.model]}
    if args.small:
        routes |= {"cascade": [args.small, "--ask", args.model], "compact": [args.small]}

    run([args.model], posts.take([0]))  # the files are read into memory, and int8 gets its verdict
    rows = [["", "posts a second", "times", "without start", "times", "same label", "F1", "ECE", "asked", "MB"]]
    for name, route in routes.items():
        start, (table, seconds, memory) = run(route, posts.take([0]))[1], run(route, posts)
        scores = table[[f"score_{label}" for label in labels]].to_numpy()
        rates = np.array([len(posts) / seconds, (len(posts) - 1) / (seconds - start) if seconds > start else np.nan])
        if name == "fp32":
            exact, exact_rates = scores, rates
        speeds = [f"{x:.2f}" for pair in zip(rates, rates / exact_rates, strict=True) for x in pair]
        quality = [f"{100 * f(gold, scores):.1f}" if gold is not None else "-" for f in (macro_f1, calibration_error)]
        same, asked = (scores.argmax(1) == exact.argmax(1)).mean(), np.mean(table.get("answered_by", "") == "large")
        rows.append([name, *speeds, f"{same:.1%}", *quality, f"{asked:.0%}", f"{memory:.0f}"])
        print(*rows[-1], file=sys.stderr)
    print(f"{len(posts):,} rows", align(rows), sep="\n")


if __name__ == "__main__":
    main()
