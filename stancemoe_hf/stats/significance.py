"""Intervals and paired tests. A method's predictions are (seeds, rows), and its score is the mean over the seeds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import metrics
from .bootstrap import Tally

SWAPS = 10_000  # enough for a p-value far below 0.05 after correcting for twenty comparisons
LEVEL = 0.05


def scores(
    gold: NDArray, predicted: NDArray, labels: Sequence[str], groups: Sequence[str] | None = None
) -> dict[str, Any]:
    """Overall and per-class scores, each with its 95% interval."""
    seen, draws = _bootstrap(gold, predicted, len(labels), groups)
    overall, overall_draws = metrics.overall(seen, labels), metrics.overall(draws, labels, seen)
    classes, class_draws = metrics.per_class(seen), metrics.per_class(draws)
    return {
        "ensemble": {name: _estimate(x.mean(), overall_draws[name].mean(-1)) for name, x in overall.items()},
        "per_class": {
            label: {name: _estimate(x[:, k].mean(), class_draws[name][..., k].mean(-1)) for name, x in classes.items()}
            for k, label in enumerate(labels)
        },
        "f1_by_seed": overall["f1"].tolist(),
        "confusion": seen.mean(0).tolist(),
    }


def gain(
    gold: NDArray, predicted: NDArray, reference: NDArray, classes: int, groups: Sequence[str] | None = None
) -> dict[str, float]:
    """The gain in macro-F1 over `reference`, with a paired bootstrap interval."""
    seen, draws = _bootstrap(gold, _stacked(predicted, reference), classes, groups)
    return _estimate(_gains(seen), _gains(draws, seen))


def paired_test(
    gold: NDArray, predicted: NDArray, reference: NDArray, classes: int, groups: Sequence[str] | None = None
) -> dict[str, Any]:
    """The `gain`, and its two-sided permutation test."""
    difference, both = gain(gold, predicted, reference, classes, groups), _stacked(predicted, reference)
    # If the methods are alike, the predictions for each row or group might as well have come from the other one.
    swapped = _tally(gold, both, classes, groups).halves(SWAPS)
    chance = _gains(_confusions(gold, both, classes) - swapped + np.roll(swapped, len(both) // 2, axis=1))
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


def _stacked(predicted: NDArray, reference: NDArray) -> NDArray:
    seeds = math.lcm(len(predicted), len(reference))  # repeating a method's seeds leaves its mean as it is
    return np.vstack([np.tile(x, (seeds // len(x), 1)) for x in (predicted, reference)])


def _gains(matrices: NDArray, drawn_from: NDArray | None = None) -> NDArray:
    ours, theirs = np.split(metrics.overall(matrices, drawn_from=drawn_from)["f1"], 2, axis=-1)
    return ours.mean(-1) - theirs.mean(-1)


def _confusions(gold: NDArray, predicted: NDArray, classes: int) -> NDArray:
    return np.array([metrics.confusion(gold, row, classes) for row in predicted])


def _tally(gold: NDArray, predicted: NDArray, classes: int, groups: Sequence[str] | None) -> Tally:
    shape = (len(predicted), classes, classes)
    return Tally(np.ravel_multi_index((np.arange(len(predicted))[:, None], gold, predicted), shape), shape, groups)


def _bootstrap(
    gold: NDArray, predicted: NDArray, classes: int, groups: Sequence[str] | None
) -> tuple[NDArray, NDArray]:
    """Each seed's confusion matrix, and its resamples by rows and by groups, as in `metrics.score`."""
    units = [None] if groups is None else [None, groups]
    draws = np.array([_tally(gold, predicted, classes, unit).resamples() for unit in units])
    return _confusions(gold, predicted, classes), draws


def _estimate(value: NDArray, draws: NDArray) -> dict[str, float]:
    low, high = metrics.interval(draws)
    return {"value": float(value), "low": low, "high": high}
