"""Drawing posts evenly over strata, and each post's chance of having been drawn."""

import numpy as np
from numpy.typing import NDArray

from .prediction_powered import Corpus


def even_level(sizes: NDArray, total: int) -> int:
    """The fewest posts to take from each stratum that has them, to reach `total`."""
    ordered = np.sort(sizes)
    below = np.concatenate([[0], ordered.cumsum()[:-1]])
    return int(np.ceil((total - below) / np.arange(len(sizes), 0, -1)).max(initial=0))


def chances_after(chances: NDArray, before: NDArray, drawn: NDArray, strata: NDArray) -> NDArray:
    """Each post's chance once another sheet is added. `before` and `drawn` mark the posts checked earlier, and in it.

    Whether or not the sheet excluded the earlier posts, and wherever its coder stopped, its new posts are a simple
    random sample of those that each stratum had left.
    """
    new, left = np.bincount(strata, drawn & ~before), np.bincount(strata, ~before)
    return chances + (1 - chances) * (new / np.maximum(left, 1))[strata]


def imbalance(corpus: Corpus, groups: NDArray, values: NDArray) -> float:
    """By how many standard errors the checked posts differ from their groups in `values`, which all posts have."""
    rows, drawable = corpus.checked, corpus.chances > 0
    gaps = values - (np.bincount(groups, values * drawable) / np.bincount(groups, drawable).clip(1))[groups]
    parts = gaps[rows] / corpus.chances[rows]
    # The corpus knows of posts that the sample missed, and the sample of its own clusters and outliers.
    variances = [(gaps[drawable] ** 2 / corpus.chances[drawable]).sum(), parts @ parts, 1e-12]
    if corpus.clusters is not None:
        variances.append((np.bincount(corpus.clusters[rows], parts) ** 2).sum())
    return abs(parts.sum()) / np.sqrt(max(variances))
