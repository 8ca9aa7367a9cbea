"""Runs the ONNX graphs of a compact model."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers.utils import cached_file

from ..runtime.batching import Encoded, batches, take
from ..runtime.files import holds_json, read_json
from ..runtime.processes import describe_device, threads
from ..store.locating import checksums
from .near_ties import lead
from .scorer import SavedModel

logger = logging.getLogger(__name__)

EXACT, INT8, CHECK = "onnx/model.onnx", "onnx/model_int8.onnx", "onnx/check.json"
WEIGHTS = "onnx/model.onnx_data"  # the float32 graph's, with the embeddings of both
CHECKED = ("model.safetensors", EXACT, INT8, WEIGHTS)
CORE_TOKENS = 512  # in a batch that stays in one core's cache
SLOW_FUSIONS = ["SkipLayerNormFusion"]  # on a CPU, it takes twice as long as the two steps that it joins
NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


@contextmanager
def without_telemetry() -> Iterator[None]:
    """ONNX Runtime reports its use unless this variable is set as it starts. That holds for the process's life."""
    if unset := NO_TELEMETRY not in os.environ:
        os.environ[NO_TELEMETRY] = "1"
    try:
        yield
    finally:
        if unset:
            os.environ.pop(NO_TELEMETRY, None)


class Graph:
    """Each core takes whole batches. Cores that share one would wait through the many steps that only one can do."""

    @without_telemetry()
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


class OnnxScorer(SavedModel):
    """Runs the int8 graph. If its check set a margin, posts whose two best labels are nearer get the exact graph."""

    precision = "int8"

    def __init__(self, model: str, check: dict[str, Any]) -> None:
        super().__init__(model)
        self.check, self.device = check, describe_device("cpu")
        self.rounded = Graph(_find(model, INT8))
        self.exact = Graph(_find(model, EXACT)) if check["margin"] else None

    def run(self, encoded: Encoded) -> tuple[NDArray, NDArray]:
        logits = self.rounded(encoded, self.tokenizer.pad_token_id)
        if self.exact and len(near_ties := np.flatnonzero(lead(logits) < self.check["margin"])):
            logits[near_ties] = self.exact(take(encoded, near_ties), self.tokenizer.pad_token_id)
        # The graphs hold the temperature of their export, and the config's is the one that counts.
        temperature = self.config.get("logit_temperature", 1.0)
        return logits * (self.check.get("logit_temperature", temperature) / temperature), np.full(len(logits), np.nan)

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint} {self.check}"


def usable_check(model: str) -> dict[str, Any] | None:
    """The check of the model's graphs, if they passed it and can run here."""
    check = read_check(model) if find_spec("onnxruntime") else None
    return check if check and check["passed"] else None


def read_check(model: str) -> dict[str, Any] | None:
    """The result of the graphs' check, if it was made on these very files."""
    if not (file := _find(model, CHECK)):
        return None
    if not holds_json(file, "checksums"):
        logger.warning("%s is damaged, so the ONNX graphs are not used. `stancemoe compact` renews it.", file)
        return None
    check, files = read_json(file), [_find(model, name) for name in CHECKED]
    if None in files or checksums(files) != [*map(check["checksums"].get, CHECKED)]:
        logger.warning("The ONNX graphs of %s are missing or out of date. `stancemoe compact` renews them.", model)
        return None
    return check


def _find(model: str, name: str) -> Any:
    return (file := cached_file(model, name, _raise_exceptions_for_missing_entries=False)) and Path(file)
