"""A loaded model that labels lists of posts as fast as this machine allows.

Importing torch takes seconds, and a compact model's graph does without it.
"""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..data import Columns
from ..model.errors import StanceMoEError
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.batching import Encoded
from ..runtime.machine import has_large_gpu
from ..store.locating import read_config
from .onnx_graph import Int8Graph

PRECISIONS = ("auto", "fp32", "bf16", "int8")
WINDOW = 8192  # posts tokenised and sorted at a time


@dataclass
class Predictions:
    labels: list[str]
    logits: NDArray  # (posts, labels), calibrated
    agreement: NDArray  # (posts,): the share of the folds that give the ensemble's label

    @property
    def probabilities(self) -> NDArray:
        return softmax(self.logits, axis=1)

    @property
    def label_ids(self) -> NDArray:
        return self.logits.argmax(1)


class Predictor:
    """`Predictor("my-model")(posts)`. One instance may serve many threads."""

    def __init__(self, model: str | Path, *, precision: str = "auto") -> None:
        if precision not in PRECISIONS:
            raise StanceMoEError(f"The precision must be one of {', '.join(PRECISIONS)}; got {precision!r}.")
        self.name = os.path.expanduser(model)  # noqa: PTH111 (a Path would put backslashes in a Hub name)
        self._stored = read_config(self.name)
        names = self._stored.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})  # a config leaves out its defaults
        self.labels: list[str] = [names[str(index)] for index in range(len(names))]
        self.tokenizer = StanceMoETokenizer.from_pretrained(self.name)
        self.needs_target = bool(self.tokenizer.init_kwargs.get("needs_target"))
        self.trained_on = Columns(**self._stored.get("training_summary", {}).get("columns", {}))
        wants_graph = precision == "int8" or (precision == "auto" and not has_large_gpu())
        self.graph = Int8Graph.open(self.name) if wants_graph else None
        self.model: Any = None  # the transformers model, unless the graph runs in its place
        if self.graph:
            self.precision = "int8"
        elif precision == "int8":
            raise StanceMoEError(
                "int8 needs the onnx extra and a model from `stancemoe compact` that passed its check."
            )
        else:
            from .torch_model import fastest_precision, load_model

            self.precision = fastest_precision() if precision == "auto" else precision
            self.model = load_model(self.name, self.tokenizer, bf16=self.precision == "bf16")

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the model, or the precision that it runs in, does."""
        digest = hashlib.sha256(repr((self._stored, self.precision, self.graph and self.graph.check)).encode())
        for tensor in self.model.state_dict().values() if self.model else ():
            digest.update(tensor.to_dense().flatten()[:64].float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def __call__(self, texts: Sequence[str], targets: Sequence[str] | str | None = None) -> Predictions:
        if isinstance(texts, str):
            texts = [texts]
        each = [targets] * len(texts) if targets is None or isinstance(targets, str) else targets
        distinct: dict[tuple[str, str | None], int] = {}
        rows = np.array([distinct.setdefault(pair, len(distinct)) for pair in zip(texts, each, strict=True)], dtype=int)
        pairs = list(distinct)
        logits, agreement = np.empty((len(pairs), len(self.labels))), np.ones(len(pairs))
        for start in range(0, len(pairs), WINDOW):
            window = slice(start, start + WINDOW)
            posts, their_targets = map(list, zip(*pairs[window], strict=True))
            logits[window], agreement[window] = self._score(self.tokenizer(posts, their_targets))
        if not np.isfinite(logits).all():
            raise StanceMoEError(f"{self.name} gives scores that are not numbers, so its weights are damaged.")
        return Predictions(self.labels, logits[rows], agreement[rows])

    def _score(self, encoded: Encoded) -> tuple[NDArray, NDArray | float]:
        if self.graph:
            return self.graph(encoded, self.tokenizer.pad_token_id), 1.0
        from .torch_model import run_model

        return run_model(self.model, encoded, bf16=self.precision == "bf16")
