"""From each method's folds to the study's figures, as plain JSON values."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import write_table
from ..data.labelled import LabelledData
from ..fitting.recipe import Recipe, load_recipe, recipe_names
from ..stats import metrics, significance
from ..store.run_record import RunRecord
from .methods import REFERENCE, Method


@dataclass
class Outcome:
    """One method's finished runs, by seed. Each has at least one fold that did not diverge."""

    method: Method
    records: dict[int, RunRecord]

    @cached_property
    def predicted(self) -> NDArray:
        return np.array([record.test.predicted for record in self.records.values() if record.test])


def study_results(
    runs: list[tuple[Method, dict[int, RunRecord]]], data: LabelledData, recipe: Recipe
) -> tuple[dict[str, Any], list[Outcome]]:
    assert data.test is not None
    gold, groups = data.ids(data.test), data.test.groups
    outcomes = [Outcome(method, {seed: x for seed, x in records.items() if x.kept}) for method, records in runs]
    outcomes = [outcome for outcome in outcomes if outcome.records]
    rows = {outcome.method.name: _row(outcome, gold, data.labels, groups) for outcome in outcomes}
    if REFERENCE in rows:
        predicted = {outcome.method.name: outcome.predicted for outcome in outcomes}
        reference = predicted.pop(REFERENCE)
        tests = {
            name: significance.paired_test(gold, x, reference, len(data.labels), groups)
            for name, x in predicted.items()
        }
        for name, p in zip(tests, significance.holm([test["p"] for test in tests.values()]), strict=True):
            verdict = significance.verdict(p, rows[name]["f1_by_seed"], rows[REFERENCE]["f1_by_seed"])
            rows[name]["against_stancemoe"] = tests[name] | {"p_holm": p, "verdict": verdict}
    # A folder's path may be private, and these results are made to be shared.
    folders = {key: Path(x).name for key, x in asdict(recipe).items() if key.endswith("encoder") and Path(x).exists()}
    return {
        "labels": data.labels,
        "training_rows": len(data.posts),
        "test_rows": len(data.test),
        "test_groups": groups and len(set(groups)),
        "folds": data.fold_count,
        "recipe": asdict(recipe) | folders,
        "recipe_changes": _changes(recipe),
        "methods": rows,
        "faults": [
            {"method": method.name, "ablation": method.ablation, "note": f"{method.title}, seed {seed}: {note}"}
            for method, records in runs
            for seed, record in records.items()
            if (note := _faults(record))
        ],
    }, outcomes


def write_predictions(outcome: Outcome, data: LabelledData, path: Path) -> None:
    """Rows are named by where they came from. Their text stays out, so that the file can be shared."""
    assert data.test is not None
    names = ["predicted_label", *(f"predicted_label_seed_{seed}" for seed in list(outcome.records)[1:])]
    predicted = np.array(data.labels, dtype=object)[outcome.predicted]
    write_table(path, ["row", "label", *names], zip(data.test.origins, data.test.labels or [], *predicted, strict=True))


def _changes(recipe: Recipe) -> list[str]:
    """The settings that differ from the built-in recipe that this one is named after."""
    if (name := recipe.name.removeprefix("modified ")) not in recipe_names():
        return []
    built_in = asdict(load_recipe(name))
    return [key for key, value in asdict(recipe).items() if key != "name" and value != built_in[key]]


def _faults(record: RunRecord) -> str:
    if not record.kept:
        return "every fold diverged, so it has no score."
    if record.kept[0] in record.faults:
        return "no fold does better than chance, so it has not learned."
    left_out = [f"fold {fold} {fault}" for fold, fault in record.faults.items()]
    return f"{', '.join(left_out)} (left out of the ensemble, but not of the K-fold scores)." if left_out else ""


def _row(outcome: Outcome, gold: NDArray, labels: list[str], groups: list[str] | None) -> dict[str, Any]:
    records = outcome.records.values()
    single = metrics.overall(np.concatenate([record.test_confusions for record in records]))
    return {
        "title": outcome.method.title,
        "family": outcome.method.family,
        "ablation": outcome.method.ablation,
        "seeds": list(outcome.records),
        "epochs": max(len(result.history) for record in records for result in record.results),
        "folds": {name: {"value": x.mean().item(), "std": metrics.spread(x)} for name, x in single.items()},
        **significance.scores(gold, outcome.predicted, labels, groups),
        **{
            name: sum(getattr(result, name) for record in records for result in record.results) / len(records)
            for name in ("train_seconds", "predict_seconds")
        },
    }
