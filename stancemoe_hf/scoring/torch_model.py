"""Loads a model in torch, and runs it in the batches that suit its device."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification

from ..model.ensemble import StanceMoEEnsemble
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.batching import CPU_TOKENS, Encoded, batches, fill_out
from ..runtime.devices import any_length_attention, process_state
from ..store import registration  # noqa: F401 (the command does not run the package's __init__)
from ..store.locating import read_config

Network = StanceMoEEnsemble | StanceMoEForSequenceClassification

GPU_BYTES_A_TOKEN = 1 << 20  # of free memory; a GPU waits for Python unless its batches are large
FEW_SHAPES = ("mps",)  # Apple's GPUs keep a compiled graph, and its memory, for each shape of batch


def load_network(model: str | Path, tokenizer: StanceMoETokenizer | None = None, device: str | None = None) -> Network:
    """The model in float32 on this process's device. It and each of its folds have their `tokenizer`."""
    read_config(name := os.path.expanduser(model))  # noqa: PTH111 (a Path would put backslashes in a Hub name)
    network = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32, with_tokenizer=False)
    tokenizer = tokenizer or StanceMoETokenizer.from_pretrained(name)
    for part in (network, *getattr(network, "folds", ())):
        part.tokenizer = tokenizer
    return network.to(device or process_state().device)


def tokenizer_of(network: Network) -> StanceMoETokenizer:
    assert network.tokenizer is not None, "load_network and from_encoder both attach one"
    return network.tokenizer


@torch.inference_mode()
def run_model(model: Network, encoded: Encoded, bf16: bool = False) -> tuple[NDArray, NDArray]:
    """The logits of tokenised posts, in their order, and the share of folds that agree with each label, or NaN."""
    count = len(encoded["input_ids"])
    logits, agreement = np.empty((count, model.config.num_labels)), np.full(count, np.nan)
    options = {"output_fold_logits": True} if isinstance(model, StanceMoEEnsemble) else {}
    limit = tokenizer_of(model).model_max_length if model.device.type in FEW_SHAPES else None
    for rows, batch in batches_on(model.device, encoded, tokenizer_of(model).pad_token_id, bf16, limit):
        output = model(**batch, **options)
        logits[rows] = output.logits.cpu().numpy()[: len(rows)]
        if options:
            agreed = output.fold_logits.argmax(2) == output.logits.argmax(1, keepdim=True)
            agreement[rows] = agreed.cpu().numpy().mean(1)[: len(rows)]
    return logits, agreement


def batches_on(
    device: torch.device, encoded: Encoded, pad_id: int, bf16: bool = False, fill_within: int | None = None
) -> Iterator[tuple[NDArray, dict[str, torch.Tensor]]]:
    """`batches` of the size that suits `device`, as tensors on it. The caller's loop runs in that precision.

    With `fill_within`, the longest length, they are filled out to a few shapes, and have more rows than posts.
    """
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16), any_length_attention(device):
        for rows, padded in batches(encoded, pad_id, _token_budget(device)):
            padded = fill_out(padded, pad_id, fill_within) if fill_within else padded
            yield rows, {name: torch.from_numpy(values).to(device) for name, values in padded.items()}


@cache
def _token_budget(device: torch.device) -> int:
    if device.type == "cuda":
        return max(CPU_TOKENS, torch.cuda.mem_get_info(device)[0] // GPU_BYTES_A_TOKEN)
    return CPU_TOKENS if device.type == "cpu" else 4 * CPU_TOKENS
