"""Scores with bootstrap intervals, and calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import betaincinv, log_softmax

from .bootstrap import RESAMPLES, Tally

SIDES = ({"favor", "favour", "pro"}, {"against", "con"})


def confusion(gold: ArrayLike, predicted: ArrayLike, classes: int) -> NDArray:
    """Counts, with a row for each true class and a column for each predicted one."""
    cells = np.asarray(gold, dtype=int) * classes + np.asarray(predicted, dtype=int)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def per_class(matrix: NDArray) -> dict[str, NDArray]:
    """Precision, recall and F1 of each class, for one confusion matrix or a stack of them."""
    hits, true, said = np.diagonal(matrix, axis1=-2, axis2=-1), matrix.sum(-1), matrix.sum(-2)
    return {
        "precision": hits / np.maximum(said, 1),
        "recall": hits / np.maximum(true, 1),
        "f1": 2 * hits / np.maximum(true + said, 1),
    }


def overall(matrix: NDArray, labels: Sequence[str] = (), drawn_from: NDArray | None = None) -> dict[str, NDArray]:
    """Accuracy and macro scores. As in scikit-learn, a class that is neither true nor predicted does not count.

    Resamples count the classes of the matrix that they were `drawn_from`, so that missing a rare class is no gain.
    """
    classes, whole = per_class(matrix), matrix if drawn_from is None else drawn_from
    present = ((whole.sum(-1) + whole.sum(-2)) > 0).sum(-1)
    scores = {"accuracy": np.trace(matrix, axis1=-2, axis2=-1) / matrix.sum((-2, -1))}
    scores |= {name: values.sum(-1) / present for name, values in classes.items()}
    sides = [[index for index, label in enumerate(labels) if label.casefold() in side] for side in SIDES]
    if all(len(side) == 1 for side in sides):
        scores["f_avg"] = classes["f1"][..., [side[0] for side in sides]].mean(-1)  # SemEval-2016's metric
    return scores


def macro_f1(gold: ArrayLike, logits: NDArray) -> float:
    return f1_of_labels(gold, logits.argmax(-1), logits.shape[-1])


def f1_of_labels(gold: ArrayLike, predicted: ArrayLike, classes: int) -> float:
    return float(overall(confusion(gold, predicted, classes))["f1"])


def score(
    gold: ArrayLike,
    predicted: ArrayLike,
    labels: Sequence[str],
    targets: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Every score from 0 to 1, as plain JSON values. `intervals` hold 95% of a bootstrap over the rows.

    With `groups`, they also hold 95% of a bootstrap over whole groups. That alone is too narrow where groups are few.
    """
    gold, predicted = np.asarray(gold, dtype=int), np.asarray(predicted, dtype=int)
    matrix = confusion(gold, predicted, len(labels))
    cells = (gold * len(labels) + predicted)[None]
    units = [None] if groups is None else [None, groups]
    draws = np.array([Tally(cells, matrix.shape, unit).resamples() for unit in units])
    if (gold == predicted).all() and len(set(gold)) > 1:
        draws = np.concatenate([draws, _with_one_error(matrix)[None]])
    classes, class_draws = per_class(matrix), per_class(draws)
    result: dict[str, Any] = {name: float(value) for name, value in overall(matrix, labels).items()}
    result["rows"] = len(gold)
    result["intervals"] = {name: interval(values) for name, values in overall(draws, labels, matrix).items()}
    result["per_class"] = {
        label: {name: float(values[index]) for name, values in classes.items()}
        | {"support": int(matrix[index].sum())}
        | {"intervals": {name: interval(values[..., index]) for name, values in class_draws.items()}}
        for index, label in enumerate(labels)
    }
    result["confusion"] = matrix.tolist()
    if targets is not None:
        rows: dict[str, list[int]] = {}
        for row, target in enumerate(targets):
            rows.setdefault(target, []).append(row)
        result["by_target"] = {
            target: {"rows": len(own)}
            | {name: float(x) for name, x in overall(confusion(gold[own], predicted[own], len(labels)), labels).items()}
            for target, own in sorted(rows.items())
        }
    return result


def _with_one_error(matrix: NDArray) -> NDArray:
    """Resamples of a matrix without errors, given one more row that is wrong. A few rows cannot show perfection."""
    present = matrix.diagonal() > 0
    errors = np.outer(present, present) & (matrix == 0)
    chances = (matrix + errors / errors.sum()).ravel() / (matrix.sum() + 1)
    return np.random.default_rng(0).multinomial(matrix.sum(), chances, RESAMPLES).reshape(-1, *matrix.shape)


def interval(draws: NDArray) -> list[float]:
    """The middle 95% along the last axis. Of several bootstraps, it is the span of them all."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=-1)
    return [float(low.min()), float(high.max())]


def spread(values: NDArray | Sequence[float]) -> float:
    """The sample standard deviation, which every table of folds or seeds gives."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def fit_temperature(gold: NDArray, logits: NDArray) -> float:
    """The divisor of the logits that makes the true labels most likely. It changes no label."""
    # Platt's smoothing: n rows without an error justify a confidence of about 1 - 1/n, not of 1.
    doubt = 1 / (len(gold) + 2)

    def loss(log_temperature: float) -> float:
        log_probabilities = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -(1 - doubt) * log_probabilities[np.arange(len(gold)), gold].mean() - doubt * log_probabilities.mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))


def reliability(gold: NDArray, probabilities: NDArray, bins: int = 10) -> tuple[NDArray, NDArray, NDArray]:
    """The count, mean top score and accuracy of the rows in each occupied bin of equal width."""
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == gold
    index = np.minimum((confidence * bins).astype(int), bins - 1)
    counts, confidences, hits = (np.bincount(index, weights, bins) for weights in (None, confidence, correct))
    used = counts > 0
    return counts[used], confidences[used] / counts[used], hits[used] / counts[used]


def calibration_error(gold: NDArray, probabilities: NDArray) -> float:
    counts, confidence, accuracy = reliability(gold, probabilities)
    return float(np.average(np.abs(confidence - accuracy), weights=counts))


def threshold_for_precision(confidence: NDArray, correct: NDArray, precision: float) -> float:
    """The lowest score at and above which that share of the labels is right; infinity if the rows cannot show one.

    The share is the lower end of Clopper and Pearson's 95% interval, since the share seen falls short half the time.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, hits = confidence[order], np.cumsum(correct[order])
    misses = np.arange(1, len(order) + 1) - hits
    reached = (hits > 0) & (betaincinv(np.maximum(hits, 1), misses + 1, 0.025) >= precision)
    reached &= np.append(ranked[1:] < ranked[:-1], True)  # a threshold cannot part rows with equal scores
    return float(ranked[reached][-1]) if reached.any() else float("inf")
