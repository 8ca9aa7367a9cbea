"""Tells a fold that has not learned from one that was unlucky in its few validation rows."""

import math

import numpy as np
from numpy.typing import NDArray

ENOUGH_ROWS = 10  # outside the commonest class; with fewer, even a good model often looks like a guess
SLIGHT_KAPPA = 0.2  # the top of Landis and Koch's "slight" agreement


def failures(matrices: dict[int, NDArray]) -> dict[int, str]:
    """What is wrong with each fold whose confusion matrix shows no skill, where its rows are enough to tell."""
    whole = np.sum(list(matrices.values()), axis=0)
    if matrices and (fault := _failure(whole, SLIGHT_KAPPA, 0.0)):
        return dict.fromkeys(matrices, fault)
    found = {fold: _failure(matrix, *_kappa(whole - matrix)) for fold, matrix in matrices.items()}
    return {fold: fault for fold, fault in found.items() if fault}


def beats_chance(matrix: NDArray) -> bool:
    """Whether a confusion matrix shows skill, by a one-sided test at 5%."""
    kappa, error = _kappa(matrix)
    return bool(kappa >= 1.645 * error)


def _failure(matrix: NDArray, expected: float, its_error: float) -> str | None:
    """No better than chance, and further below the `expected` kappa than luck explains (0.1%)."""
    if matrix.sum() - matrix.sum(1).max() < ENOUGH_ROWS:
        return None
    if (matrix.sum(0) > 0).sum() == 1:
        return "predicts a single class"
    kappa, error = _kappa(matrix)
    if not beats_chance(matrix) and kappa < expected - 3.09 * math.hypot(error, its_error):
        return "is no better than chance"
    return None


def _kappa(matrix: NDArray) -> tuple[float, float]:
    """Cohen's kappa, and his approximate standard error for a model that guesses."""
    rows = matrix.sum()
    by_chance = (matrix.sum(0) * matrix.sum(1)).sum() / max(rows, 1) ** 2
    if not rows or by_chance == 1:
        return 0.0, math.inf
    return (matrix.trace() / rows - by_chance) / (1 - by_chance), math.sqrt(by_chance / (1 - by_chance) / rows)
