"""Times a fold's training steps without each of our speed tricks in turn.

    python benchmarks/tricks.py DATA --recipe default --rows 64

The frozen pass is left out. Each variant runs --repeats times, in turns, and counts by its fastest time for each step.
The allocator's setting cannot be undone, so it is compared first.
"""

import argparse
import json
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DataLoader
from transformers import Trainer

from stancemoe_hf.data import read_posts
from stancemoe_hf.data.labelled import LabelledData
from stancemoe_hf.fitting import trainer
from stancemoe_hf.fitting.building import build_model, make_tokenizer
from stancemoe_hf.fitting.folds import FoldFitter, encode
from stancemoe_hf.fitting.recipe import load_recipe
from stancemoe_hf.model import shortcuts
from stancemoe_hf.runtime.machine import reuse_freed_memory


def stock_groups(stock: Trainer) -> DataLoader:
    stock.args.train_sampling_strategy = "group_by_length"
    return Trainer.get_train_dataloader(stock)


WITHOUT = {
    "nothing": nullcontext(),
    "our own length groups": patch.object(trainer._StanceTrainer, "get_train_dataloader", stock_groups),
    "dropping far positions": patch.object(shortcuts, "_trims_exactly", lambda: False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    recipe, posts = load_recipe(args.recipe, epochs=1), read_posts(args.data)
    posts = posts.take(np.random.default_rng(0).permutation(len(posts))[: args.rows + 1])
    data = LabelledData(sorted(set(posts.labels)), posts, (np.arange(len(posts)) > 0).astype(int))
    model = build_model(recipe, data.labels, make_tokenizer(recipe, data, None))
    fitter = FoldFitter(model, recipe, data, encode(model, data, Path(tempfile.gettempdir())))

    def steps(trick: str = "nothing") -> NDArray:
        with WITHOUT[trick]:
            times = [time.perf_counter()]
            fitter(0, lambda _: times.append(time.perf_counter()))
        return np.diff(times)

    runs = {"reusing freed memory": [steps() for _ in range(args.repeats)]}
    reuse_freed_memory()
    for _ in range(args.repeats):
        for trick in WITHOUT:
            runs.setdefault(trick, []).append(steps(trick))
    seconds = {trick: np.min(times, axis=0).sum() for trick, times in runs.items()}
    print(json.dumps({f"without {x}": round(value / seconds["nothing"], 3) for x, value in seconds.items()}, indent=2))


if __name__ == "__main__":
    main()
