"""Intervals and paired tests. A method's predictions are (seeds, rows), and its score is the mean over the seeds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from . import metrics

SWAPS = 10_000  # enough for a p-value far below 0.05 after correcting for twenty comparisons
LEVEL = 0.05


class Tally:
    """The test rows by kind. Rows with the same label and predictions are alike, so only their count is drawn."""

    def __init__(self, gold: NDArray, predicted: NDArray, classes: int) -> None:
        kinds, self.counts = np.unique(np.vstack([gold, predicted]), axis=1, return_counts=True)
        self.shape = (len(predicted), classes, classes)
        cells = np.ravel_multi_index((np.arange(len(predicted))[:, None], kinds[0], kinds[1:]), self.shape)
        places = np.indices(cells.shape)[1].ravel(), cells.ravel()
        self.cells = csr_array((np.ones(cells.size), places), shape=(len(self.counts), math.prod(self.shape)))

    def matrices(self, counts: NDArray) -> NDArray:
        """From (draws, kinds) to confusion matrices, (draws, seeds, classes, classes)."""
        return (counts @ self.cells).reshape(-1, *self.shape)

    def bootstrap(self) -> NDArray:
        """The matrices of the rows as they are, and then of each resample."""
        rows = self.counts.sum()
        draws = np.random.default_rng(0).multinomial(rows, self.counts / rows, metrics.RESAMPLES)
        return self.matrices(np.vstack([self.counts, draws]))


def scores(gold: NDArray, predicted: NDArray, labels: Sequence[str]) -> dict[str, Any]:
    """Overall and per-class scores, each with its 95% interval."""
    matrices = Tally(gold, predicted, len(labels)).bootstrap()
    overall, classes = metrics.overall(matrices, labels), metrics.per_class(matrices)
    return {
        "ensemble": {name: _estimate(values.mean(1)) for name, values in overall.items()},
        "per_class": {
            label: {name: _estimate(values[..., index].mean(1)) for name, values in classes.items()}
            for index, label in enumerate(labels)
        },
        "f1_by_seed": overall["f1"][0].tolist(),
        "confusion": matrices[0].mean(0).tolist(),
    }


def paired_test(gold: NDArray, predicted: NDArray, reference: NDArray, classes: int) -> dict[str, Any]:
    """The gain in macro-F1 over `reference`, with a paired bootstrap interval and a two-sided permutation test."""
    seeds = math.lcm(len(predicted), len(reference))  # repeating a method's seeds leaves its mean as it is
    both = np.vstack([np.tile(x, (seeds // len(x), 1)) for x in (predicted, reference)])
    tally = Tally(gold, both, classes)

    def gain(matrices: NDArray) -> NDArray:
        f1 = metrics.overall(matrices)["f1"]
        return f1[:, :seeds].mean(1) - f1[:, seeds:].mean(1)

    difference = _estimate(gain(tally.bootstrap()))
    # If the methods are alike, each row's predictions might as well have come from the other one.
    swapped = np.random.default_rng(0).binomial(tally.counts, 0.5, (SWAPS, len(tally.counts)))
    chance = gain(tally.matrices(tally.counts - swapped) + np.roll(tally.matrices(swapped), seeds, axis=1))
    as_large = np.count_nonzero(np.abs(chance) >= abs(difference["value"]) - 1e-12)
    return {"difference": difference, "p": (int(as_large) + 1) / (SWAPS + 1)}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false finding among them stays within the level that they are read at."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)].tolist()


def verdict(corrected_p: float, f1_by_seed: Sequence[float], reference_by_seed: Sequence[float]) -> str:
    """The test weighs the luck of the test rows. The luck of training shows as seeds that overlap."""
    if corrected_p < LEVEL and min(f1_by_seed) > max(reference_by_seed):
        return "better"
    if corrected_p < LEVEL and max(f1_by_seed) < min(reference_by_seed):
        return "worse"
    return "within noise"


def _estimate(draws: NDArray) -> dict[str, float]:
    low, high = metrics.interval(draws[1:])
    return {"value": float(draws[0]), "low": low, "high": high}
