"""Sorting posts by length and batching them by tokens, so that little work goes into padding."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from .devices import any_length_attention

Encoded = Mapping[str, Sequence[Sequence[int]]]  # what the tokenizer returns for a list of posts

CPU_TOKENS = 1024  # a CPU is fastest while a batch stays in its cache
GPU_BYTES_A_TOKEN = 1 << 20  # of free memory; a GPU waits for Python unless its batches are large


def batches_on(
    device: torch.device, encoded: Encoded, pad_id: int, bf16: bool = False
) -> Iterator[tuple[NDArray, dict[str, torch.Tensor]]]:
    """`batches` of the size that suits `device`, as tensors on it. The caller's loop runs in that precision."""
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16), any_length_attention(device):
        for rows, padded in batches(encoded, pad_id, _token_budget(device)):
            yield rows, {name: torch.from_numpy(values).to(device) for name, values in padded.items()}


def batches(encoded: Encoded, pad_id: int, budget: int) -> Iterator[tuple[NDArray, dict[str, NDArray]]]:
    """Yield row numbers and their padded inputs, longest first, with about `budget` tokens in each batch."""
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        longest = lengths[order[start]]
        rows = order[start : start + max(1, budget // longest)]
        # A few posts of very different lengths are cheaper apart, unless the batch would get too small to pay.
        alike = np.count_nonzero(lengths[rows] >= 0.8 * longest)
        rows = rows[: max(alike, budget // 4 // longest)]
        yield rows, pad(take(encoded, rows), pad_id)
        start += len(rows)


def take(encoded: Encoded, rows: Collection[int]) -> Encoded:
    return {name: [column[row] for row in rows] for name, column in encoded.items()}


def pad(encoded: Encoded, pad_id: int) -> dict[str, NDArray]:
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = {}
    for name, column in encoded.items():
        padded[name] = np.full(real.shape, pad_id if name == "input_ids" else 0, dtype=np.int64)
        padded[name][real] = np.concatenate(column)
    return padded


@cache
def _token_budget(device: torch.device) -> int:
    if device.type == "cuda":
        return max(CPU_TOKENS, torch.cuda.mem_get_info(device)[0] // GPU_BYTES_A_TOKEN)
    return CPU_TOKENS if device.type == "cpu" else 8 * CPU_TOKENS
