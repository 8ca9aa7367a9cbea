"""Sorting posts by length and batching them by tokens, so that little work goes into padding."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Encoded = Mapping[str, Sequence[Sequence[int]]]  # what the tokenizer returns for a list of posts

CPU_TOKENS = 1024  # a CPU is fastest while a batch stays in its cache


def batches(encoded: Encoded, pad_id: int, budget: int) -> Iterator[tuple[NDArray, dict[str, NDArray]]]:
    """Yield row numbers and their padded inputs, longest first, with about `budget` tokens in each batch."""
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        longest = int(lengths[order[start]])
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


def fill_out(batch: dict[str, NDArray], pad_id: int, longest: int) -> dict[str, NDArray]:
    """The batch in one of a few shapes: its length a multiple of 16, and its rows a power of two or one and a half.

    The rows that are added are never masked, so that a model that trims its padding keeps the whole length.
    """
    rows, length = batch["input_ids"].shape
    power = 1 << rows.bit_length()
    room = (power * 3 // 4 if power * 3 // 4 > rows else power) - rows, max(0, min(-length % 16, longest - length))
    filled = {
        name: np.pad(values, [(0, room[0]), (0, room[1])], constant_values=pad_id if name == "input_ids" else 0)
        for name, values in batch.items()
    }
    filled["attention_mask"][rows:] = 1
    return filled
