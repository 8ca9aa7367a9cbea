"""Stance detection with StanceMoE. Importing the package lets transformers load its models with no flag."""

from importlib import import_module
from typing import Any

# Each public name and its module, which is imported on first use.
_EXPORTS = {
    "StanceMoEConfig": "model.configuration_stancemoe",
    "StanceMoEEnsembleConfig": "model.configuration_stancemoe",
    "StanceMoEForSequenceClassification": "model.modeling_stancemoe",
    "StanceMoEEnsemble": "model.ensemble",
    "StanceMoETokenizer": "model.tokenization_stancemoe",
    "StanceMoEError": "model.errors",
    "Columns": "data",
    "RunRecord": "store.run_record",
    "Predictor": "scoring.predictor",
    "train": "tasks.train",
    "predict": "tasks.predict",
    "evaluate": "tasks.evaluate",
    "compact": "tasks.compact",
    "compare": "tasks.compare",
    "explain": "tasks.explain",
    "shares": "tasks.shares",
    "sample": "tasks.sample",
    "regress": "tasks.regress",
    "zero_shot": "tasks.zero_shot",
    "report": "tasks.report.page",
    "suspect_labels": "tasks.report.review",
    "push": "store.hub",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


import_module(".store.registration", __name__)
