"""Runs the ONNX graphs of a compact model."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers.utils import cached_file

from ..model.integrity import checksums
from ..runtime.batching import Encoded, batches, take
from ..runtime.files import read_json
from ..runtime.machine import threads

logger = logging.getLogger(__name__)

EXACT, INT8, CHECK = "onnx/model.onnx", "onnx/model_int8.onnx", "onnx/check.json"
WEIGHTS = "onnx/model.onnx_data"  # the float32 graph's, with the embeddings of both
CHECKED = ("model.safetensors", EXACT, INT8, WEIGHTS)
CORE_TOKENS = 512  # in a batch that stays in one core's cache
SLOW_FUSIONS = ["SkipLayerNormFusion"]  # on a CPU, it takes twice as long as the two steps that it joins

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports its use unless this is set before it is imported


class Graph:
    """Each core takes whole batches. Cores that share one would wait through the many steps that only one can do."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.cores = threads()
        self.session = onnxruntime.InferenceSession(
            str(path), options, ["CPUExecutionProvider"], disabled_optimizers=SLOW_FUSIONS
        )

    def __call__(self, encoded: Encoded, pad_id: int) -> NDArray:
        rows, inputs = zip(*batches(encoded, pad_id, CORE_TOKENS), strict=True)
        with ThreadPoolExecutor(self.cores) as pool:
            logits = np.concatenate(list(pool.map(lambda batch: self.session.run(None, batch)[0], inputs)))
        return logits[np.argsort(np.concatenate(rows))].astype(float)


class Int8Graph:
    """The labels that rounding changes are nearly all close calls, so those are scored again by the exact graph."""

    def __init__(self, model: str, check: dict[str, Any]) -> None:
        self.check = check
        self.rounded, self.exact = Graph(_find(model, INT8)), Graph(_find(model, EXACT))

    @classmethod
    def open(cls, model: str) -> "Int8Graph | None":
        """The model's graph, if it has one that passed its check, and it can run here."""
        check = read_check(model) if find_spec("onnxruntime") else None
        return cls(model, check) if check and check["passed"] else None

    def __call__(self, encoded: Encoded, pad_id: int) -> NDArray:
        logits = self.rounded(encoded, pad_id)
        if len(close := np.flatnonzero(lead(logits) < self.check["margin"])):
            logits[close] = self.exact(take(encoded, close), pad_id)
        return logits


def read_check(model: str) -> dict[str, Any] | None:
    """The result of the graphs' check, if it was made on these very files."""
    if not (file := _find(model, CHECK)):
        return None
    check, files = read_json(file), [_find(model, name) for name in CHECKED]
    if None in files or checksums(files) != [*map(check["checksums"].get, CHECKED)]:
        logger.warning("The ONNX graphs of %s are missing or out of date. `stancemoe compact` renews them.", model)
        return None
    return check


def _find(model: str, name: str) -> Any:
    return (file := cached_file(model, name, _raise_exceptions_for_missing_entries=False)) and Path(file)


def lead(logits: NDArray) -> NDArray:
    """How far each row's best label is ahead of its second."""
    second, best = np.sort(logits, axis=1)[:, -2:].T
    return best - second
