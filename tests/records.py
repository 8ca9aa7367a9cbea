"""Run records of made-up folds, whose skill is known."""

import json

import numpy as np

from stancemoe_hf.store.rows import save_rows
from stancemoe_hf.store.run_record import FoldResult, RunRecord


def simulated(data, skills, seed=0):
    """A run whose folds each know the label of that share of their rows, and guess the rest."""
    random, gold, results = np.random.default_rng(seed), data.ids(data.posts), []
    for fold, skill in enumerate(skills):
        parts = [gold[data.folds == fold], *([data.ids(data.test)] if data.test else [])]
        said = [np.where(random.random(len(x)) < skill, x, random.integers(3, size=len(x))) for x in parts]
        results.append(FoldResult(*(np.eye(3)[x] for x in said)))
    return RunRecord(data, results)


def save(record, model, command="train"):
    save_rows(record.data, model / "run")
    (model / "run/settings.json").write_text(json.dumps({"format_version": 2, "command": command}))
    for fold, result in enumerate(getattr(record, "results", [])):
        result.save(model / f"run/fold-{fold}.json")
    record.save_scores(model / "run")
    return model
