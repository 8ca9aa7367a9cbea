"""Deals a data file's rows at random into files of given sizes, for studies on a part of it.

    python training/split.py DATA labelled.jsonl=1200 test.jsonl=600 unlabelled.jsonl=3000

The files keep the text, the label and the target. `stancemoe compact --unlabelled` reads no labels.
"""

import argparse
from pathlib import Path

import numpy as np

from stancemoe_hf.data import read_posts, write_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("parts", nargs="+", metavar="FILE=ROWS", type=lambda part: part.rsplit("=", 1))
    args = parser.parse_args()
    posts = read_posts(args.data)
    ends = np.cumsum([int(size) for _, size in args.parts])
    if ends[-1] > len(posts):
        parser.error(f"the parts need {ends[-1]:,} rows, and the data have {len(posts):,}")
    dealt = np.split(np.random.default_rng(0).permutation(len(posts)), ends)
    for (name, _), rows in zip(args.parts, dealt, strict=False):
        part = posts.take(rows)
        columns = {"text": part.texts, "label": part.labels} | ({"target": part.targets} if part.targets else {})
        write_table(Path(name), list(columns), zip(*columns.values(), strict=True))


if __name__ == "__main__":
    main()
