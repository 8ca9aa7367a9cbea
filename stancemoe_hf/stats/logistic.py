"""Logistic regression that corrects given logits, and stays near them where the labels say little."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits


@threadpool_limits.wrap(1, "blas")  # on a busy computer, threads would wait for each other at each of many small steps
def fit_correction(
    blocks: Sequence[NDArray], spreads: Sequence[float], offsets: NDArray, targets: NDArray, row_weights: NDArray
) -> tuple[list[NDArray], NDArray]:
    """The most probable weights for each block of features, (labels, features), and bias, to add to `offsets`.

    `targets` are each row's probabilities. The prior is Gaussian: before any label is seen, a block is expected to
    move a logit by its spread, and the bias by the last. scikit-learn has neither offsets nor a penalty for each block.
    """
    means = [block.mean(0) for block in blocks]
    scales = [spread / np.sqrt(block.var(0).sum() + 1e-12) for block, spread in zip(blocks, spreads[:-1], strict=True)]
    scaled = [(block - mean) * scale for block, mean, scale in zip(blocks, means, scales, strict=True)]
    design = np.hstack([*scaled, np.full((len(offsets), 1), spreads[-1])])
    # With more features than rows, the answer lies in the rows' span, where it is far quicker to find.
    basis, reduced = np.linalg.qr(design.T)
    design, shape = reduced.T, (len(reduced), offsets.shape[1])

    def loss(values: NDArray) -> tuple[float, NDArray]:
        logs = log_softmax(offsets + design @ values.reshape(shape), axis=1)
        gradient = design.T @ (row_weights[:, None] * (np.exp(logs) - targets))
        return values @ values / 2 - row_weights @ (targets * logs).sum(1), values + gradient.ravel()

    best = basis @ minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B").x.reshape(shape)
    *parts, bias = np.split(best, np.cumsum([block.shape[1] for block in blocks]))
    weights = [part.T * scale for part, scale in zip(parts, scales, strict=True)]
    return weights, spreads[-1] * bias[0] - sum(weight @ mean for weight, mean in zip(weights, means, strict=True))


def class_weights(targets: NDArray, balance: float) -> NDArray:
    """Each class's size to the power of minus `balance`, scaled so that the rows' mean weight is 1."""
    sizes = targets.sum(0)
    weights = np.maximum(sizes, 1.0) ** -balance
    return weights * sizes.sum() / (weights @ sizes)
