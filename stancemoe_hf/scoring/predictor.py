"""The fastest scorer that a model and this machine allow.

Importing torch takes seconds, and a compact model's graph does without it.
"""

import os
from pathlib import Path

from ..model.errors import StanceMoEError
from ..runtime.processes import announce, has_large_gpu
from ..store.locating import read_config
from .cascade import Cascade
from .onnx_graph import OnnxScorer, usable_check
from .scorer import Predictions, SavedModel, Scorer

PRECISIONS = ("auto", "fp32", "bf16", "int8")


class Predictor(Scorer):
    """`Predictor("my-model")(posts)`. One instance may serve many threads.

    With `ask`, a large model, `model` answers only the posts that it is sure of.
    """

    def __init__(self, model: str | Path, *, precision: str = "auto", ask: str | Path | None = None) -> None:
        if precision not in PRECISIONS:
            raise StanceMoEError(f"The precision must be one of {', '.join(PRECISIONS)}; got {precision!r}.")
        own = _open(model, precision)
        self.scorer: Scorer = own if ask is None else Cascade(own, _open(ask, precision))
        for name in ("labels", "identity", "name", "question", "trained_on", "precision", "device", "faster_route"):
            setattr(self, name, getattr(self.scorer, name))

    def score(self, texts: list[str], targets: list[str | None]) -> Predictions:
        return self.scorer.score(texts, targets)

    def check_target(self, target: str) -> None:
        self.scorer.check_target(target)

    @property
    def fingerprint(self) -> str:
        return self.scorer.fingerprint


def scorer_for(model: str | Path | Scorer, precision: str = "auto", ask: str | Path | None = None) -> Scorer:
    """The scorer of a task, which says where it runs."""
    if isinstance(model, Scorer) and (precision != "auto" or ask):
        raise StanceMoEError("This scorer is loaded already. Give `precision` and `ask` to the Predictor itself.")
    scorer = model if isinstance(model, Scorer) else Predictor(model, precision=precision, ask=ask)
    announce(scorer.precision, scorer.device)
    return scorer


def _open(model: str | Path, precision: str) -> SavedModel:
    read_config(name := os.path.expanduser(model))  # noqa: PTH111 (a Path would put backslashes in a Hub name)
    if (precision == "int8" or (precision == "auto" and not has_large_gpu())) and (check := usable_check(name)):
        return OnnxScorer(name, check)
    from .torch_scorer import TorchScorer

    return TorchScorer(name, precision)
