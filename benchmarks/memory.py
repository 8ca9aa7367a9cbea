"""Peak memory of `stancemoe predict` as the input grows: python benchmarks/memory.py MODEL. Linux and macOS."""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from processes import measure

WORDS = "the bridge ferry town should never build keep but costs because we love hate traffic river vote plan".split()  # noqa: SIM905


def lines(count: int) -> Iterator[str]:
    """Made-up posts, all different, so that none is answered from another."""
    draw = random.Random(0)
    yield "id,text\n"
    for number in range(count):
        yield f"{10**18 + number},{' '.join(draw.choices(WORDS, k=draw.randint(5, 40)))} {number}\n"


def predict(model: str, rows: int, suffix: str, options: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        corpus, output = Path(folder, "corpus.csv"), Path(folder, f"predictions.{suffix}")
        with corpus.open("w", encoding="utf-8") as handle:
            handle.writelines(lines(rows))
        command = [sys.executable, "-m", "stancemoe_hf", "predict", model, corpus, "--output", output]
        _, seconds, megabytes = measure([*command, *options])
    return {"rows": rows, "peak_megabytes": round(megabytes), "seconds": round(seconds, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on to predict.")
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--format", default="csv", choices=["csv", "tsv", "xlsx", "jsonl", "parquet"])
    args, options = parser.parse_known_args()
    for rows in args.rows:
        print(json.dumps(predict(args.model, rows, args.format, options)), flush=True)


if __name__ == "__main__":
    main()
