"""Exports a single model as an int8 ONNX graph, and checks the graph against the model."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..ensemble import checksums
from ..files import staged, write_json
from .batching import Encoded, pad, take
from .onnx_graph import CHECK, GRAPH, OnnxGraph, lead
from .predictor import run_model

EXPORT_TOLERANCE = 1e-3  # of a logit, before quantising
MIN_AGREEMENT = 0.99
MAX_CLOSE_CALLS = 0.3  # with more, scoring them again would cost what int8 saves


def export(model: Any, folder: Path, texts: list[str], targets: list[str] | None) -> dict[str, Any]:
    """Add the graph and the result of its check to the model's `folder`. `texts` are posts to check it on."""
    extremes = _extreme_posts(model.config, texts)
    encoded = model.tokenizer([*extremes, *texts], targets and [targets[0]] * len(extremes) + targets)
    expected, pad_id = run_model(model, encoded)[0], model.tokenizer.pad_token_id
    with tempfile.TemporaryDirectory() as scratch, staged(folder / GRAPH) as quantised, _quiet():
        exact = _write_graph(model, encoded, Path(scratch) / "model.onnx")
        export_error = np.abs(OnnxGraph(exact)(encoded, pad_id) - expected).max().item()
        _quantise(exact, quantised)
    check = judge(OnnxGraph(folder / GRAPH)(encoded, pad_id), expected, export_error)
    files = ["model.safetensors", GRAPH]
    check["checksums"] = dict(zip(files, checksums([folder / file for file in files]), strict=True))
    write_json(folder / CHECK, check)
    return check


def judge(logits: NDArray, expected: NDArray, export_error: float) -> dict[str, Any]:
    """Half of the rows set the margin of a close call. On those it would hold by itself, so the others judge it."""
    margin = np.quantile(np.ptp(logits - expected, axis=1)[::2], 0.99).item()
    close, same = (lead(logits) < margin)[1::2], (logits.argmax(1) == expected.argmax(1))[1::2]
    agreement, close_calls = (same | close).mean().item(), close.mean().item()
    return {
        "rows": len(same),
        "export_error": export_error,
        "margin": margin,
        "close_calls": close_calls,
        "graph_agreement": same.mean().item(),
        "agreement": agreement,
        "passed": export_error < EXPORT_TOLERANCE and agreement >= MIN_AGREEMENT and close_calls <= MAX_CLOSE_CALLS,
    }


def _extreme_posts(config: Any, texts: list[str]) -> list[str]:
    """Short and long posts, with and without markers."""
    markers = " ".join([*config.cue_words[:2], *config.contrast_words[:2]])
    return ["a " * 2000, f"{markers} {texts[0]} " * 200, "", "a", markers]


def _write_graph(model: Any, encoded: Encoded, path: Path) -> Path:
    # Rows of different lengths, so that the exporter sees padding and does not take the mask for a constant.
    example = pad(take(encoded, range(3)), model.tokenizer.pad_token_id)
    inputs = {name: torch.from_numpy(values).to(model.device) for name, values in example.items()}
    torch.onnx.export(
        model.eval(),
        f=path,
        kwargs=inputs,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes={name: {0: "batch", 1: "length"} for name in inputs},
        external_data=False,
        verbose=False,
    )
    return path


def _quantise(source: Path, destination: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxscript.optimizer import optimize

    # Only constant matrices are quantised, and the exporter leaves the CNN's to be put together in every call.
    model = optimize(onnx.load(source), input_size_limit=1 << 24, output_size_limit=1 << 24)
    del model.graph.value_info[:]  # the quantiser infers shapes again, and stops at any that it would write otherwise
    for part in (model, model.graph, *model.graph.node, *model.graph.initializer, *model.graph.input):
        del part.metadata_props[:]  # they hold stack traces, with this computer's paths
    # Seven-bit weights cannot overflow on processors without VNNI, so a graph checked here holds elsewhere too.
    quantize_dynamic(model, destination, ["MatMul"], per_channel=True, reduce_range=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser advise on matters that users cannot act on. The check is what counts."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
