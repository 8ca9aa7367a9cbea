"""Peak memory of `stancemoe predict` as the input grows: python benchmarks/memory.py MODEL. Linux and macOS."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

WORDS = "the bridge ferry town should never build keep but costs because we love hate traffic river vote plan".split()  # noqa: SIM905


def lines(count: int) -> Iterator[str]:
    """Made-up posts, all different, so that none is answered from another."""
    draw = random.Random(0)
    yield "id,text\n"
    for number in range(count):
        yield f"{10**18 + number},{' '.join(draw.choices(WORDS, k=draw.randint(5, 40)))} {number}\n"


def measure(model: str, rows: int, suffix: str, options: list[str]) -> dict[str, float]:
    # This process stays small, since a child's peak counts what its parent held when it started.
    with tempfile.TemporaryDirectory() as folder:
        corpus, output = Path(folder, "corpus.csv"), Path(folder, f"predictions.{suffix}")
        with corpus.open("w", encoding="utf-8") as handle:
            handle.writelines(lines(rows))
        start = time.perf_counter()
        command = [sys.executable, "-m", "stancemoe_hf", "predict", model, str(corpus), "--output", str(output)]
        process = subprocess.Popen([*command, *options])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"predict failed on {rows:,} rows")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rows": rows, "peak_megabytes": round(peak_bytes / 1e6), "seconds": round(seconds, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed on to predict.")
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--format", default="csv", choices=["csv", "tsv", "xlsx", "jsonl", "parquet"])
    args, options = parser.parse_known_args()
    for rows in args.rows:
        print(json.dumps(measure(args.model, rows, args.format, options)), flush=True)


if __name__ == "__main__":
    main()
