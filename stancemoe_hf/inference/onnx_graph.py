"""Runs the int8 ONNX graph of a compact model."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.utils import cached_file

from ..ensemble import checksums
from .batching import CPU_TOKENS, Encoded, batches

GRAPH, CHECK = "onnx/model_int8.onnx", "onnx/check.json"

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports its use unless this is set before it is imported


class OnnxGraph:
    def __init__(self, path: str | Path, margin: float = 0.0) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry(
            "session.force_spinning_stop", "1"
        )  # the tokenizer and torch need the cores next
        self.session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self.margin = margin

    @classmethod
    def open(cls, model: str) -> "OnnxGraph | None":
        """The model's graph, if it has one that was checked against these very weights, and it can run here."""
        check_file = cached_file(model, CHECK, _raise_exceptions_for_missing_entries=False)
        if check_file is None or find_spec("onnxruntime") is None:
            return None
        check = json.loads(Path(check_file).read_text(encoding="utf-8"))
        files = [cached_file(model, name, _raise_exceptions_for_missing_entries=False) for name in check["checksums"]]
        if not check["passed"] or None in files or checksums([*map(Path, files)]) != [*check["checksums"].values()]:
            return None
        return cls(cached_file(model, GRAPH), check["margin"])

    def __call__(self, encoded: Encoded, pad_id: int) -> NDArray:
        parts = [(rows, self.session.run(None, batch)[0]) for rows, batch in batches(encoded, pad_id, CPU_TOKENS)]
        rows, logits = map(np.concatenate, zip(*parts, strict=True))
        return logits[np.argsort(rows)].astype(float)

    def close_calls(self, logits: NDArray) -> NDArray:
        return np.flatnonzero(lead(logits) < self.margin)


def lead(logits: NDArray) -> NDArray:
    """How far each row's best label is ahead of its second."""
    second, best = np.sort(logits, axis=1)[:, -2:].T
    return best - second
