"""A loaded model that labels lists of posts as fast as this machine allows."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import nn
from transformers import AutoModelForSequenceClassification

from ..ensemble import StanceMoEEnsemble
from ..errors import StanceMoEError
from ..tables import Columns
from ..tokenization_stancemoe import StanceMoETokenizer
from .batching import Encoded, batches_on, take
from .devices import has_fast_bf16, process_state
from .locating import load_config
from .onnx_graph import OnnxGraph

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
        self.config = load_config(self.name)
        self.labels: list[str] = self.config.labels
        self.tokenizer = StanceMoETokenizer.from_pretrained(self.name)
        self.needs_target = bool(self.tokenizer.init_kwargs.get("needs_target"))
        self.trained_on = Columns(**self.config.training_summary.get("columns", {}))
        self.device = process_state().device
        wants_graph = precision == "int8" or (precision == "auto" and self.device.type == "cpu")
        self.graph = OnnxGraph.open(self.name) if wants_graph else None
        if precision == "int8" and self.graph is None:
            raise StanceMoEError(
                "int8 needs the onnx extra and a model from `stancemoe compact` that passed its check."
            )
        fastest = "int8" if self.graph else "bf16" if has_fast_bf16(self.device) else "fp32"
        self.precision = fastest if precision == "auto" else precision
        self.model = self._load_model()

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the model, or the precision that it runs in, does."""
        digest = hashlib.sha256((self.config.to_json_string() + self.precision).encode())
        for tensor in self.model.state_dict().values():
            digest.update(tensor.flatten()[:64].float().cpu().numpy().tobytes())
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

    def _score(self, encoded: Encoded) -> tuple[NDArray, NDArray]:
        if self.graph is None:
            return run_model(self.model, encoded, bf16=self.precision == "bf16")
        logits = self.graph(encoded, self.tokenizer.pad_token_id)
        # Rounding can only change the label of a close call, so those few are scored again exactly.
        if len(close := self.graph.close_calls(logits)):
            logits[close] = run_model(self.model, take(encoded, close))[0]
        return logits, np.ones(len(logits))

    def _load_model(self) -> Any:
        options = {"config": self.config, "dtype": torch.float32, "with_tokenizer": False}
        model = AutoModelForSequenceClassification.from_pretrained(self.name, **options)
        model.tokenizer = self.tokenizer
        if self.precision == "bf16":
            # Only the matrices are rounded, once. Under autocast the sums and norms between them stay in float32.
            for module in model.modules():
                if isinstance(module, nn.Linear | nn.Conv1d):
                    module.to(torch.bfloat16)
        return model.to(self.device)


@torch.inference_mode()
def run_model(model: Any, encoded: Encoded, bf16: bool = False) -> tuple[NDArray, NDArray]:
    """The logits of tokenised posts, in their order, and the share of folds that agree with each label."""
    count = len(encoded["input_ids"])
    logits, agreement = np.empty((count, model.config.num_labels)), np.ones(count)
    options = {"output_fold_logits": True} if isinstance(model, StanceMoEEnsemble) else {}
    for rows, batch in batches_on(model.device, encoded, model.tokenizer.pad_token_id, bf16):
        output = model(**batch, **options)
        logits[rows] = output.logits.cpu().numpy()
        if options:
            agreed = output.fold_logits.argmax(2) == output.logits.argmax(1, keepdim=True)
            agreement[rows] = agreed.cpu().numpy().mean(1)
    return logits, agreement
