"""Loads a model in torch, and runs it in the batches that suit its device."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification

from ..model.ensemble import StanceMoEEnsemble
from ..runtime.batching import CPU_TOKENS, Encoded, batches
from ..runtime.devices import any_length_attention, has_fast_bf16, packs_bf16, process_state
from ..runtime.precision import round_matrices, use_direct_products

GPU_BYTES_A_TOKEN = 1 << 20  # of free memory; a GPU waits for Python unless its batches are large


def fastest_precision() -> str:
    return "bf16" if has_fast_bf16(process_state().device) else "fp32"


def load_model(name: str, tokenizer: Any, bf16: bool) -> Any:
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32, with_tokenizer=False)
    model.tokenizer = tokenizer
    device = process_state().device
    use_direct_products(model)
    if bf16:
        round_matrices(model, packs_bf16(device))
    return model if device.type == "cpu" else model.to(device)  # packed matrices cannot be moved, even to "cpu:0"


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


def batches_on(
    device: torch.device, encoded: Encoded, pad_id: int, bf16: bool = False
) -> Iterator[tuple[NDArray, dict[str, torch.Tensor]]]:
    """`batches` of the size that suits `device`, as tensors on it. The caller's loop runs in that precision."""
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16), any_length_attention(device):
        for rows, padded in batches(encoded, pad_id, _token_budget(device)):
            yield rows, {name: torch.from_numpy(values).to(device) for name, values in padded.items()}


@cache
def _token_budget(device: torch.device) -> int:
    if device.type == "cuda":
        return max(CPU_TOKENS, torch.cuda.mem_get_info(device)[0] // GPU_BYTES_A_TOKEN)
    return CPU_TOKENS if device.type == "cpu" else 8 * CPU_TOKENS
