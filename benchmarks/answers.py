"""Times `explain` and `report` as whole commands, on small and large inputs.

    python benchmarks/answers.py MODEL

The large report is of MODEL's own record with each training post repeated ten times, numbered to keep them distinct.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from processes import measure

from stancemoe_hf import RunRecord
from stancemoe_hf.store.rows import save_rows

COMMAND = Path(sys.executable).with_name("stancemoe")
TIMES = 10


def timed(name: str, *arguments: Any) -> None:
    _, seconds, megabytes = measure([COMMAND, *arguments])
    print(f"{name}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)


def enlarge(model: Path, record: RunRecord, folder: Path) -> Path:
    shutil.copytree(model / "run", folder / "run")
    for part in model.iterdir():
        if part.name != "run":
            (folder / part.name).symlink_to(part.resolve())
    posts = record.data.posts.take(np.tile(np.arange(len(record.data.posts)), TIMES))
    posts.texts = [f"{text} {number}" for number, text in enumerate(posts.texts)]
    save_rows(replace(record.data, posts=posts, folds=np.tile(record.data.folds, TIMES)), folder / "run")
    for fold, result in enumerate(record.results):
        repeated = np.tile(result.validation_logits, (TIMES, 1))
        replace(result, validation_logits=repeated).save(folder / "run" / f"fold-{fold}.json")
    return folder


def main(model: Path, scratch: Path) -> None:
    record = RunRecord.load(model)
    posts = record.out_of_fold.posts
    timed("--help", "--help")
    target = ["--target", posts.targets[0]] if posts.targets else []
    for count in (1, TIMES):
        timed(f"explain, {count} posts", "explain", model, *target, "--", *posts.texts[:count])
    for folder, size in ((model, len(posts)), (enlarge(model, record, scratch / "large"), TIMES * len(posts))):
        timed(f"report, {size:,} posts", "report", folder, "--output", scratch / "report.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
