"""Times training against a stock Trainer with the same encoder, folds, epochs and batch size.

    python benchmarks/training.py DATA --recipe paper --epochs 1 --first-fold
    python benchmarks/training.py DATA --encoder ENCODER --peers tuned --peer-rate 3e-5 --peer-epochs 3

Each contender runs in a process of its own, one after the other. `stock` is the usual example: fp32, padded to the
full length. `tuned` adds padding by batch, length grouping, fused AdamW, and bf16 where the hardware has it. Both
train every weight. The time is that of the whole process or, with --first-fold, of fitting that one fold.
With --peer-epochs, a peer has a schedule of its own, and stops each fold as soon as it reaches our F1 on that fold.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

from stancemoe_hf import Columns, train
from stancemoe_hf.data.labelled import LabelledData
from stancemoe_hf.data.splits import read_data
from stancemoe_hf.fitting.building import build_model, make_tokenizer
from stancemoe_hf.fitting.folds import FoldFitter, encode
from stancemoe_hf.fitting.recipe import Recipe, load_recipe
from stancemoe_hf.runtime.devices import has_fast_bf16, process_state, uses_cpu
from stancemoe_hf.stats.metrics import macro_f1


class StopAt(TrainerCallback):
    def __init__(self, f1: float) -> None:
        self.f1 = f1

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        control.should_training_stop |= metrics["eval_f1"] >= self.f1


def peer_fold(
    recipe: Recipe,
    data: LabelledData,
    fold: int,
    tuned: bool,
    scratch: Path,
    keep: bool,
    target: str | None,
    goal: float = np.inf,
) -> tuple[float, float]:
    """The seconds and the best validation F1 of one fold of plain fine-tuning."""
    set_seed(recipe.seed)
    tokenizer = AutoTokenizer.from_pretrained(recipe.encoder)
    model = AutoModelForSequenceClassification.from_pretrained(
        recipe.encoder, num_labels=len(data.labels), ignore_mismatched_sizes=True, dtype="float32"
    )
    ours = make_tokenizer(recipe, data, target)  # for the same second segment
    prompts = [ours.prompt(target) for target in data.posts.targets or [None] * len(data.posts)]
    padding = False if tuned else "max_length"
    options = {"truncation": "only_first", "max_length": recipe.max_length, "padding": padding}
    encoded = tokenizer(data.posts.texts, prompts if prompts[0] else None, **options)
    rows = Dataset.from_dict({**encoded, "labels": data.ids(data.posts)})
    fast = {"train_sampling_strategy": "group_by_length", "bf16": has_fast_bf16(process_state().device)}
    best = {"load_best_model_at_end": True, "metric_for_best_model": "f1", "save_only_model": True}
    arguments = TrainingArguments(
        scratch / f"fold-{fold}",
        use_cpu=uses_cpu(),
        num_train_epochs=recipe.epochs_for(len(data.split(fold)[0])),
        per_device_train_batch_size=recipe.batch_size,
        per_device_eval_batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate,
        warmup_steps=recipe.warmup,
        label_smoothing_factor=recipe.label_smoothing,
        optim="adamw_torch_fused",
        eval_strategy="epoch",
        save_strategy="best" if keep else "no",
        disable_tqdm=True,
        **(fast if tuned else {}),
        **(best if keep else {}),
    )
    training, validation = map(rows.select, data.split(fold))
    start = time.perf_counter()
    trainer = Trainer(
        model,
        arguments,
        train_dataset=training,
        eval_dataset=validation,
        processing_class=tokenizer,
        callbacks=[StopAt(goal)],
        compute_metrics=lambda output: {"f1": macro_f1(output.label_ids, output.predictions)},
    )
    trainer.train()
    return time.perf_counter() - start, max(log.get("eval_f1", 0) for log in trainer.state.log_history)


def contend(name: str, args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    recipe = load_recipe(args.recipe, folds=args.folds, epochs=args.epochs, encoder=args.encoder)
    if name == "ours" and not args.first_fold:
        return {"f1": train(args.data, scratch / "model", recipe=recipe, target=args.target).fold_f1}
    data = read_data(args.data, None, Columns(), recipe.folds, recipe.seed, args.target)
    if name == "ours":
        model, start = build_model(recipe, data.labels, make_tokenizer(recipe, data, args.target)), time.perf_counter()
        result = FoldFitter(model, recipe, data, encode(model, data, scratch))(0, lambda _: None)[1]
        return {"seconds": time.perf_counter() - start, "f1": max(epoch["eval_f1"] for epoch in result.history)}
    recipe = load_recipe(recipe, learning_rate=args.peer_rate, epochs=args.peer_epochs)
    if args.first_fold:
        seconds, f1 = peer_fold(recipe, data, 0, name == "tuned", scratch, False, args.target)
        return {"seconds": seconds, "f1": f1}
    goals = enumerate(json.loads(args.goals) if args.peer_epochs else [np.inf] * recipe.folds)
    return {"f1": [peer_fold(recipe, data, k, name == "tuned", scratch, True, args.target, x)[1] for k, x in goals]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--encoder")
    parser.add_argument("--target")
    for number in ("--folds", "--epochs", "--peer-epochs"):
        parser.add_argument(number, type=int)
    parser.add_argument("--first-fold", action="store_true")
    parser.add_argument("--peers", nargs="*", choices=["stock", "tuned"], default=["stock", "tuned"])
    parser.add_argument("--peer-rate", type=float, default=5e-5, help="their learning rate; Trainer's own by default")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    parser.add_argument("--goals", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(contend(args.only, args, Path(scratch))))
        return
    results: dict[str, Any] = {}
    for name in ["ours", *args.peers]:
        start = time.perf_counter()
        command = [sys.executable, *sys.argv, "--only", name, "--goals", json.dumps(results.get("ours", {}).get("f1"))]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        results[name] = {"seconds": time.perf_counter() - start} | json.loads(output.splitlines()[-1])
        results[name]["times_ours"] = results[name]["seconds"] / results["ours"]["seconds"]
    print(json.dumps({name: {k: np.round(x, 3).tolist() for k, x in row.items()} for name, row in results.items()}))


if __name__ == "__main__":
    main()
