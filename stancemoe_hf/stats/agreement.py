"""How well coders agree with each other, and a model with them. `counts` is (posts, labels): the votes for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Comparison(NamedTuple):
    coders: float  # The chance that two coders of a post give it the same label.
    model: float  # The chance that the model gives a post the label that one of its coders gave.
    low: float  # The 95% interval of model - coders.
    high: float


def krippendorff_alpha(counts: NDArray) -> float:
    """For nominal labels: 1 - observed / expected disagreement, over the posts with two votes or more.

    It is NaN if those posts have no two different labels, since then no disagreement is expected.
    """
    counts = counts[counts.sum(axis=1) > 1]
    totals = counts.sum(axis=0).astype(float)
    votes = totals.sum()
    if np.count_nonzero(totals) < 2:
        return float("nan")
    observed = counts.sum(axis=1) @ (1 - _pairwise_agreement(counts)) / votes
    expected = 1 - totals @ (totals - 1) / (votes * (votes - 1))
    return float(1 - observed / expected)


def tied(counts: NDArray) -> NDArray:
    """For each post, whether two labels share the most votes."""
    return (counts == counts.max(axis=1, keepdims=True)).sum(axis=1) > 1


def compare_with_coders(counts: NDArray, predicted: NDArray, groups: NDArray | None = None) -> Comparison:
    """Set the model in the place of one more coder, on the posts with two votes or more. `groups` are clusters.

    Both sides are judged against single votes, since a majority would include the coder who is judged.
    """
    from scipy.stats import t

    shared = counts.sum(axis=1) > 1
    counts, predicted = counts[shared], predicted[shared]
    coders = _pairwise_agreement(counts)
    model = counts[np.arange(len(counts)), predicted] / counts.sum(axis=1)
    clusters = np.arange(len(counts)) if groups is None else np.unique(groups[shared], return_inverse=True)[1]
    sizes, difference = np.bincount(clusters), (model - coders).mean()
    residuals = np.bincount(clusters, model - coders - difference)
    # One more cluster that wholly differs keeps a few posts that all agree from giving an interval of no width.
    spread = np.sqrt((residuals @ residuals + sizes.mean() ** 2) * len(sizes) / max(len(sizes) - 1, 1)) / len(counts)
    margin = t.ppf(0.975, max(len(sizes) - 1, 1)) * spread
    low, high = np.clip([difference - margin, difference + margin], -1, 1).tolist()
    return Comparison(float(coders.mean()), float(model.mean()), low, high)


def _pairwise_agreement(counts: NDArray) -> NDArray:
    votes = counts.sum(axis=1)
    return (counts * (counts - 1)).sum(axis=1) / (votes * (votes - 1))
