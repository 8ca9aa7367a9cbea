"""A fast model nearly always agrees with an exact one, except where it is unsure. Those posts are scored again."""

import numpy as np
from numpy.typing import NDArray


def lead(logits: NDArray) -> NDArray:
    """How far each row's best label is ahead of its second."""
    second, best = np.sort(logits, axis=1)[:, -2:].T
    return best - second


def least_threshold(sureness: NDArray, same: NDArray, agreement: float) -> float:
    """The sureness below which rows must be scored again, for that share of all labels to be the same."""
    differing, allowed = np.sort(sureness[~same])[::-1], int(round((1 - agreement) * len(same), 6))
    # A little above the row that decides it, whose own score rounding could otherwise put on either side.
    return float(differing[allowed]) + 1e-4 if allowed < len(differing) else 0.0
