"""Compares recipe settings on rows held out of a training file. It never reads a test file.

    python training/tune.py DATA --rows 1500 "{frozen_share: 0.5}" "{frozen_share: 0.75}"

Each variation changes --recipe, trains the first of --folds folds, and prints one line of JSON. Variations in a row
that read the posts alike share one pass through the frozen layers.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.metrics import log_loss

from stancemoe_hf.data import read_posts
from stancemoe_hf.data.labelled import LabelledData
from stancemoe_hf.data.splits import assign_folds
from stancemoe_hf.fitting.building import build_model, make_tokenizer
from stancemoe_hf.fitting.folds import FoldFitter, encode
from stancemoe_hf.fitting.recipe import load_recipe
from stancemoe_hf.runtime.machine import reuse_freed_memory
from stancemoe_hf.stats import metrics

ENCODING = (
    "encoder",
    "max_length",
    "keep_end",
    "frozen_share",
    "min_trained_layers",
    "target_template",
)
TRAINING = (
    "epochs",
    "batch_size",
    "learning_rate",
    "head_learning_rate",
    "label_smoothing",
    "class_balance",
    "probe_first",
)


def judge(gold: NDArray, logits: NDArray) -> dict[str, Any]:
    """Log loss after calibration moves with F1 and is less noisy."""
    probabilities = softmax(logits / metrics.fit_temperature(gold, logits), axis=1)
    return {
        "judged_on": len(gold),
        "f1": round(metrics.macro_f1(gold, logits), 3),
        "log_loss": round(log_loss(gold, probabilities), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("variations", nargs="+", type=yaml.safe_load)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--target")
    parser.add_argument("--rows", type=int, help="use a random sample of this size")
    parser.add_argument("--folds", type=int, default=3)
    args = parser.parse_args()
    reuse_freed_memory()
    posts = read_posts(args.data, with_targets=args.target is None)
    posts = posts.take(np.random.default_rng(0).permutation(len(posts))[: args.rows])
    data = LabelledData(sorted(set(posts.labels)), posts, assign_folds(posts, args.folds, 0))
    gold, encoded_as = data.ids(posts), None
    for variation in args.variations:
        recipe = replace(load_recipe(args.recipe), min_steps=0, **variation)
        settings = {name: getattr(recipe, name) for name in ENCODING}
        if settings != encoded_as:
            model = build_model(recipe, data.labels, make_tokenizer(recipe, data, args.target))
            fitter = FoldFitter(model, recipe, data, encode(model, data, Path(tempfile.gettempdir())))
            encoded_as = dict(settings)
        fitter.recipe, start = recipe, time.process_time()
        result = fitter(0, lambda _: None)[1]
        settings |= {name: getattr(recipe, name) for name in TRAINING}
        scores = judge(gold[data.folds == 0], result.validation_logits)
        scores["f1_by_epoch"] = [round(epoch["eval_f1"], 3) for epoch in result.history]
        scores["cpu_seconds"] = round(time.process_time() - start)
        source = {"data": "/".join(args.data.parts[-2:]), "rows": len(posts), "target": args.target}
        print(json.dumps(source | settings | scores), flush=True)


if __name__ == "__main__":
    main()
