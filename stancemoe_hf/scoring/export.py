"""Exports a single model as a float32 and an int8 ONNX graph, and checks them against the model."""

import copy
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..model.integrity import checksums
from ..runtime.batching import Encoded, pad, take
from ..runtime.files import staged, write_json
from .onnx_graph import CHECK, CHECKED, EXACT, INT8, WEIGHTS, Graph, lead
from .torch_model import run_model

EXPORT_TOLERANCE = 1e-3  # of a logit, before quantising
EXACT_ROWS = 100  # a wrong export shows at once, unlike rounding
MARGIN_QUANTILE = 0.9  # of the rounding error; the 99th percentile would double the close calls
MIN_AGREEMENT = 0.99
MAX_CLOSE_CALLS = 0.3  # with more, scoring them again would cost what int8 saves


def export(model: Any, folder: Path, texts: list[str], targets: list[str] | None) -> dict[str, Any]:
    """Add the graphs and the result of their check to the model's `folder`. `texts` are posts to check on."""
    extremes = _extreme_posts(model.config, texts)
    encoded = model.tokenizer([*extremes, *texts], targets and [targets[0]] * len(extremes) + targets)
    expected, pad_id = run_model(model, encoded)[0], model.tokenizer.pad_token_id
    with staged((folder / EXACT).parent) as scratch, _quiet():
        scratch.mkdir()
        _write_graphs(model, encoded, scratch / Path(EXACT).name, scratch / Path(INT8).name)
    first = range(min(EXACT_ROWS, len(expected)))
    export_error = np.abs(Graph(folder / EXACT)(take(encoded, first), pad_id) - expected[first]).max().item()
    check = judge(Graph(folder / INT8)(encoded, pad_id), expected, export_error)
    check["checksums"] = dict(zip(CHECKED, checksums([folder / file for file in CHECKED]), strict=True))
    write_json(folder / CHECK, check)
    return check


def judge(logits: NDArray, expected: NDArray, export_error: float) -> dict[str, Any]:
    """Half of the rows set the margin of a close call. On those it would hold by itself, so the others judge it."""
    margin = np.quantile(np.ptp(logits - expected, axis=1)[::2], MARGIN_QUANTILE).item()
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


def _write_graphs(model: Any, encoded: Encoded, exact: Path, rounded: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic
    from onnxscript.optimizer import optimize

    # Rows of different lengths, so that the exporter sees padding and does not take the mask for a constant.
    example = pad(take(encoded, range(3)), model.tokenizer.pad_token_id)
    inputs = {name: torch.from_numpy(values).to(model.device) for name, values in example.items()}
    program: Any = torch.onnx.export(
        model.eval(),
        kwargs=inputs,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes={name: {0: "batch", 1: "length"} for name in inputs},
        verbose=False,
    )
    # Only constant matrices are quantised, and the exporter leaves the CNN's to be put together in every call.
    proto = optimize(program.model_proto, input_size_limit=1 << 24, output_size_limit=1 << 24)
    del proto.graph.value_info[:]  # the quantiser infers shapes again, and stops at any that it would write otherwise
    for part in (proto, proto.graph, *proto.graph.node, *proto.graph.initializer, *proto.graph.input):
        del part.metadata_props[:]  # they hold stack traces, with this computer's paths
    # Seven-bit weights cannot overflow on processors without VNNI, so a graph checked here holds elsewhere too.
    quantize_dynamic(copy.deepcopy(proto), rounded, ["MatMul"], per_channel=True, reduce_range=True)
    _share_weights(proto, exact, rounded)


def _share_weights(proto: Any, exact: Path, rounded: Path) -> None:
    """Both graphs get their embeddings from one file, of which ONNX Runtime reads only the rows that posts use."""
    import onnx

    quantised = onnx.load(rounded)
    onnx.save(proto, exact, save_as_external_data=True, location=Path(WEIGHTS).name)
    stored = {tensor.name: tensor for tensor in proto.graph.initializer}  # each now points into that file
    tables = {node.input[0] for node in quantised.graph.node if node.op_type == "Gather"}
    for tensor in quantised.graph.initializer:
        if tensor.name in tables & stored.keys():
            tensor.CopyFrom(stored[tensor.name])
    onnx.save(quantised, rounded)
    shutil.copymode(exact, exact.with_name(Path(WEIGHTS).name))  # it is written for its owner only


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser advise on matters that users cannot act on. The check is what counts."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
