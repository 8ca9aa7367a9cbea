"""From the mean scores of a group of posts to its true shares, with intervals.

If each stance is written about as in the labelled posts, a group's mean scores are the labelled stances' mean scores
mixed in the true shares. Undoing that mix needs no calibration, and only a count and a sum from each group.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Z = 1.96  # for 95%
ROUNDING = 1e-12  # the variance of scores written to six digits
FLOOR = 1e-4  # smaller scores are mostly rounding
MISFIT = 4  # standard errors below zero, past which no shares can explain a group's scores


class Estimate(NamedTuple):
    share: NDArray  # (groups, labels), as are low and high
    low: NDArray
    high: NDArray
    misfit: NDArray  # (groups,)


def soften(probabilities: NDArray) -> NDArray:
    """The scores that are averaged.

    An ensemble is less noisy than the single folds that scored the labelled posts. Its mean logits are theirs exactly,
    but its mean probabilities are not. A third of the logits is nearly as linear, yet keeps outliers bounded.
    """
    roots = np.cbrt(np.maximum(probabilities, FLOOR))
    return roots / roots.sum(-1, keepdims=True)


class Correction:
    """Learned from posts whose labels the model did not see, two or more of each label."""

    def __init__(self, gold: NDArray, probabilities: NDArray) -> None:
        self.identity = np.eye(probabilities.shape[1])
        scores = [soften(probabilities[gold == label]) for label in range(len(self.identity))]
        self.sizes = np.array([len(own) for own in scores])
        self.means = np.array([own.mean(0) for own in scores])  # (true labels, scores)
        # A small class with no error yet is not free of them, so each is given the spread of one more.
        gaps = self.means[None] - self.means[:, None]
        unseen = np.einsum("tua,tub->tab", gaps, gaps) / ((len(gaps) - 1) * self.sizes[:, None, None])
        self.spreads = np.array([np.cov(own.T) for own in scores]) + unseen + ROUNDING * self.identity

    def __call__(self, means: NDArray, counts: NDArray) -> Estimate:
        """`means`, (groups, labels), are of softened scores. `counts` are the groups' sizes."""
        share = self._shares(means, counts)
        unmix = np.linalg.inv(self.means + ROUNDING * self.identity)
        unbiased = means @ unmix
        noise = np.einsum("al,tab,bl->lt", unmix, self.spreads, unmix)  # in the share of l, from a post of label t
        others = (share[:, None] + 0.05) * (1 - self.identity)  # how the rest is split; an estimate of 0 may be wrong
        others /= others.sum(-1, keepdims=True)

        def variance(supposed: NDArray) -> NDArray:
            mix = supposed[..., None] * self.identity + (1 - supposed[..., None]) * others
            sampling = (supposed * (1 - supposed) + (mix * noise).sum(-1)) / counts[:, None]
            return sampling + (mix**2 * noise / self.sizes).sum(-1)

        def limit(end: float) -> NDArray:
            """The furthest share that a test would not reject, as in Wilson's and Fieller's intervals."""
            centre = inside = unbiased.clip(0, 1)
            supposed = outside = np.full_like(centre, end)
            for _ in range(20):
                fits = (centre - supposed) ** 2 <= Z**2 * variance(supposed)
                inside, outside = np.where(fits, supposed, inside), np.where(fits, outside, supposed)
                supposed = (inside + outside) / 2
            return outside

        misfit = (unbiased < -MISFIT * np.sqrt(variance(np.zeros_like(share)))).any(1)
        return Estimate(share, np.minimum(limit(0), share), np.maximum(limit(1), share), misfit)

    def _shares(self, means: NDArray, counts: NDArray) -> NDArray:
        """The best linear estimate. Where the scores say little, it stays near the labelled posts' shares."""
        labels, usual = len(self.sizes), self.sizes / self.sizes.sum()
        prior = (self.identity - 1 / labels) / (labels * (labels + 1))  # the covariance if any shares are as likely
        share = np.broadcast_to(usual, means.shape)
        for _ in range(2):  # the noise depends a little on the shares
            noise = np.einsum("gt,tab->gab", share / counts[:, None] + share**2 / self.sizes, self.spreads)
            # The scores sum to one, so the last adds nothing.
            total = (self.means.T @ prior @ self.means + noise)[:, :-1, :-1]
            surprise = np.linalg.solve(total, (means - usual @ self.means)[:, :-1, None])[..., 0]
            share = _nearest_shares(usual + surprise @ (self.means.T @ prior)[:-1])
        return share


def _nearest_shares(points: NDArray) -> NDArray:
    """The Euclidean projection of each row onto values from 0 to 1 that sum to 1."""
    excess = (np.sort(points)[:, ::-1].cumsum(1) - 1) / np.arange(1, points.shape[1] + 1)
    return (points - excess.max(1, keepdims=True)).clip(0, 1)
