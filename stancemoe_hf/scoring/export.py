"""Exports a single model as a float32 and an int8 ONNX graph, and checks them against the model."""

import copy
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..model.configuration_stancemoe import StanceMoEConfig
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.batching import Encoded, pad, take
from ..runtime.files import staged, write_json
from ..runtime.quantization import sharing_copy
from ..store.locating import checksums
from .near_ties import lead
from .onnx_graph import CHECK, CHECKED, EXACT, INT8, WEIGHTS, Graph, without_telemetry
from .torch_model import run_model, tokenizer_of

if TYPE_CHECKING:
    from onnx import ModelProto

SAMPLED_TOKENS = 4000  # that set the fixed scales
EXPORT_TOLERANCE = 1e-3  # of a logit, before quantising
EXACT_ROWS = 100  # a wrong export shows at once, unlike rounding
MIN_AGREEMENT = 0.993  # on the check's posts, so that 99% holds on others
MARGIN_QUANTILES = (0.5, 0.75, 0.9, 0.99)  # of the rounding error
MAX_RESCORED = 0.3  # more would cost what int8 saves


def export(
    model: StanceMoEForSequenceClassification, folder: Path, texts: list[str], targets: list[str] | None
) -> dict[str, Any]:
    """Add the graphs and the result of their check to the model's `folder`. `texts` are posts to check on."""
    extremes = _extreme_posts(model.config, texts)
    encoded = tokenizer_of(model)([*extremes, *texts], targets and [targets[0]] * len(extremes) + targets)
    expected, pad_id = run_model(model, encoded)[0], tokenizer_of(model).pad_token_id
    with staged((folder / EXACT).parent) as scratch, _quiet(), without_telemetry():
        scratch.mkdir()
        _write_graphs(model, encoded, scratch / Path(EXACT).name, scratch / Path(INT8).name)
    first = range(min(EXACT_ROWS, len(expected)))
    export_error = np.abs(Graph(folder / EXACT)(take(encoded, first), pad_id) - expected[first]).max().item()
    check = compare_graph(Graph(folder / INT8)(encoded, pad_id), expected, export_error)
    check["logit_temperature"] = model.config.logit_temperature
    check["checksums"] = dict(zip(CHECKED, checksums([folder / file for file in CHECKED]), strict=True))
    write_json(folder / CHECK, check)
    return check


def compare_graph(logits: NDArray, expected: NDArray, export_error: float) -> dict[str, Any]:
    """Finds the least margin, 0 if possible, such that scoring nearer ties again in float32 keeps enough labels."""
    same = logits.argmax(1) == expected.argmax(1)
    for margin in (0.0, *np.quantile(np.ptp(logits - expected, axis=1), MARGIN_QUANTILES).tolist()):
        near_ties = lead(logits) < margin
        if (agreement := (same | near_ties).mean().item()) >= MIN_AGREEMENT:
            break
    rescored = near_ties.mean().item()
    return {
        "rows": len(same),
        "export_error": export_error,
        "margin": margin,
        "rescored": rescored,
        "graph_agreement": same.mean().item(),
        "agreement": agreement,
        "passed": export_error < EXPORT_TOLERANCE and agreement >= MIN_AGREEMENT and rescored <= MAX_RESCORED,
    }


def _extreme_posts(config: StanceMoEConfig, texts: list[str]) -> list[str]:
    """Short and long posts, with and without markers."""
    markers = " ".join([*config.cue_words[:2], *config.contrast_words[:2]])
    return ["a " * 2000, f"{markers} {texts[0]} " * 200, "", "a", markers]


def _write_graphs(model: StanceMoEForSequenceClassification, encoded: Encoded, exact: Path, rounded: Path) -> None:
    import onnx
    from onnxscript.optimizer import optimize

    from .onnx_attention import use_constant_positions
    from .onnx_quantization import RUNTIME_OPS, normalised_inputs, quantize_products

    model = sharing_copy(model)
    use_constant_positions(model)
    # Rows of different lengths, so that the exporter sees padding and does not take the mask for a constant.
    example = pad(take(encoded, range(3)), tokenizer_of(model).pad_token_id)
    inputs = {name: torch.from_numpy(values).to(model.device) for name, values in example.items()}
    program: Any = torch.onnx.export(
        model,
        kwargs=inputs,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes={name: {0: "batch", 1: "length"} for name in inputs},
        verbose=False,
    )
    # Only constant matrices are quantised, and the exporter leaves the CNN's to be put together in every call.
    proto = optimize(program.model_proto, input_size_limit=1 << 24, output_size_limit=1 << 24)
    for part in (proto, proto.graph, *proto.graph.node, *proto.graph.initializer, *proto.graph.input):
        del part.metadata_props[:]  # they hold stack traces, with this computer's paths
    onnx.save(proto, exact, save_as_external_data=True, location=Path(WEIGHTS).name)
    shutil.copymode(exact, exact.with_name(Path(WEIGHTS).name))  # it is written for its owner only
    # What is not rounded stays in that file, of whose embeddings ONNX Runtime reads only the rows that posts use.
    samples = _sample(proto, normalised_inputs(proto.graph), rounded, encoded, tokenizer_of(model).pad_token_id)
    quantize_products(proto.graph, exact.parent, samples)
    proto.opset_import.append(RUNTIME_OPS)
    onnx.save(proto, rounded)


def _sample(proto: "ModelProto", names: list[str], scratch: Path, encoded: Encoded, pad_id: int) -> dict[str, NDArray]:
    """What those tensors hold for the tokens of the last posts, which are the least extreme."""
    import onnx

    if not names:
        return {}
    probed = copy.deepcopy(proto)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(probed, scratch)
    session, lengths = Graph(scratch).session, np.cumsum([len(ids) for ids in reversed(encoded["input_ids"])])
    rows = range(len(lengths))[-1 - np.searchsorted(lengths, SAMPLED_TOKENS) :]
    found = [session.run(names, pad(take(encoded, [row]), pad_id)) for row in rows]
    by_name = zip(names, zip(*found, strict=True), strict=True)
    return {name: np.concatenate([x.reshape(-1, x.shape[-1]) for x in values]) for name, values in by_name}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter advises on matters that users cannot act on. The check is what counts."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
