"""Stance detection with StanceMoE. Importing the package lets transformers load its models with no flag."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# Each public name and its module, which is imported on first use.
_EXPORTS = {
    "StanceMoEConfig": "configuration_stancemoe",
    "StanceMoEEnsembleConfig": "configuration_stancemoe",
    "StanceMoEForSequenceClassification": "modeling_stancemoe",
    "StanceMoEEnsemble": "ensemble",
    "StanceMoETokenizer": "tokenization_stancemoe",
    "StanceMoEError": "errors",
    "Columns": "tables",
    "RunRecord": "run_record",
    "Predictor": "inference.predictor",
    "train": "crossval.training",
    "predict": "inference.bulk",
    "evaluate": "inference.evaluation",
    "compact": "crossval.distillation",
    "compare": "baselines.study",
    "explain": "inference.explanation",
    "shares": "reports.corpus",
    "report": "reports.page",
    "suspect_labels": "reports.review",
    "push": "hub",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


# The command's --help must not wait seconds for torch; the commands import the model when they need it.
if Path(sys.argv[0]).name not in ("stancemoe", "stancemoe.exe"):
    import_module(".ensemble", __name__)
