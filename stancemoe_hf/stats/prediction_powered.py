"""Prediction-powered least squares: the one estimator behind shares, differences and effects.

A coefficient is a weighted sum of the corpus's unknown labels. Its estimate is the coefficient of the checked labels,
plus `slope` times the amount by which the scores' coefficient in the corpus exceeds theirs in the checked posts.
docs/estimates.md has the formulas.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.special import stdtrit

MIN_CHECKED = 5  # posts, or clusters, below which there is no estimate
PRIOR_POSTS = 5  # how many checked posts the slope's starting value counts for
USUAL_POSTS = 50  # how many the usual size of an error counts for, beside the errors of the heavy posts
SHRINKING = 0.5  # Wilson's interval lets the variance fall towards 0 and 1 so fast that it misses rare labels


@dataclass(frozen=True)
class Corpus:
    scores: NDArray  # (posts, labels)
    answers: NDArray  # (posts, labels): 1 for the coders' label, split if they tie; NaN where not checked
    chances: NDArray  # of being checked
    weights: NDArray
    clusters: NDArray | None = None  # a number for each post

    @property
    def checked(self) -> NDArray:
        return np.flatnonzero(~np.isnan(self.answers[:, 0]))

    def take(self, rows: NDArray) -> "Corpus":
        clusters = None if self.clusters is None else self.clusters[rows]
        return Corpus(self.scores[rows], self.answers[rows], self.chances[rows], self.weights[rows], clusters)


class Interval(NamedTuple):
    """Each is (labels,), and NaN where the checked posts are too few."""

    estimate: NDArray
    low: NDArray
    high: NDArray


class Coefficient(NamedTuple):
    interval: Interval
    slope: NDArray  # (labels,): how far the scores are trusted
    influence: csr_array | None = None  # (labels, clusters): each cluster's part in the error


def shares(corpus: Corpus, groups: list[NDArray], beyond_corpus: bool = False) -> list[Coefficient]:
    """Each label's share in each group of rows: a regression on a constant, with a slope of the group's own."""
    prior, found = _pooled_slope(corpus), []
    for members in groups:
        rows = members[corpus.weights[members] > 0]
        (fit,) = coefficients(corpus.take(rows), np.ones((len(rows), 1)), beyond_corpus, prior)
        share, low, high = np.clip(fit.interval, 0, 1)
        share /= max(share.sum(), 1e-12)
        found.append(fit._replace(interval=Interval(share, np.minimum(low, share), np.maximum(high, share))))
    return found


def difference(first: Interval, second: Interval, correlation: NDArray | float = 0.0) -> Interval:
    """Newcombe's interval, which joins the two shares' own distances to their limits."""

    def joined(one: NDArray, other: NDArray) -> NDArray:
        return np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))

    gap = first.estimate - second.estimate
    below = joined(first.estimate - first.low, second.high - second.estimate)
    above = joined(first.high - first.estimate, second.estimate - second.low)
    return Interval(gap, np.maximum(gap - below, -1), np.minimum(gap + above, 1))


def correlation(first: Coefficient, second: Coefficient) -> NDArray | float:
    """Of two groups' errors, through the clusters that they share. Only a negative one counts: it widens."""
    if first.influence is None or second.influence is None:
        return 0.0
    width = max(first.influence.shape[1], second.influence.shape[1])
    one, other = (
        csr_array((x.data, x.indices, x.indptr), (x.shape[0], width)) for x in (first.influence, second.influence)
    )
    return np.minimum(_ratio((one * other).sum(1), np.sqrt((one * one).sum(1) * (other * other).sum(1))), 0)


def coefficients(
    corpus: Corpus, design: NDArray | csr_array, beyond_corpus: bool = True, prior: NDArray | None = None
) -> list[Coefficient]:
    """The weighted least-squares coefficients of each label on `design`, (posts, terms), with 95% intervals.

    With `beyond_corpus` or clusters, the corpus itself counts as a sample. `prior` is the slope's starting value.
    """
    rows, labels = corpus.checked, corpus.scores.shape[1]
    unknown = Coefficient(Interval(*np.full((3, labels), np.nan)), np.zeros(labels))
    whole = 0 < len(rows) == len(corpus.scores) and not beyond_corpus and corpus.clusters is None
    units = len(rows) if corpus.clusters is None else len(np.unique(corpus.clusters[rows]))
    if units < MIN_CHECKED and not whole:
        return [unknown] * design.shape[1]
    prior = _pooled_slope(corpus) if prior is None else prior
    seen = design[rows] if isinstance(design, np.ndarray) else design[rows].toarray()
    stands_for = corpus.weights[rows] / corpus.chances[rows]
    inverse = inverse_gram(design, corpus.weights)
    solver = inverse_gram(seen, stands_for) @ (seen.T * stands_for)
    of_scores = inverse @ (design.T @ (corpus.weights[:, None] * corpus.scores))
    fit = _Fit(
        corpus,
        rows,
        design,
        solver,
        spare_scores=corpus.scores - design @ of_scores,
        scores=corpus.scores[rows] - seen @ (solver @ corpus.scores[rows]),
        answers=corpus.answers[rows] - seen @ (solver @ corpus.answers[rows]),
        leverage=np.einsum("it,ti->i", seen, solver),
        beyond_corpus=beyond_corpus or corpus.clusters is not None,
    )
    # A term that no checked post bears on, such as a category with none, is not determined by them.
    sizes = np.sqrt(np.maximum((seen**2).sum(0), 1e-300))
    determined = np.isclose((solver @ seen).diagonal(), 1, atol=1e-4) & (sizes > 1e-100)
    return [
        fit.coefficient(corpus.weights * (design @ inverse[term]), solver[term], prior) if known else unknown
        for term, known in enumerate(determined)
    ]


def inverse_gram(design: NDArray | csr_array, weights: NDArray) -> NDArray:
    """The pseudo-inverse of X'WX, whatever the columns' units."""
    if isinstance(design, np.ndarray):
        gram = (design.T * weights) @ design
    else:
        gram = (design.T @ (diags_array(weights) @ design)).toarray()
    scale = np.outer(*[_ratio(1.0, np.sqrt(gram.diagonal()))] * 2)
    return np.linalg.pinv(gram * scale, 1e-12, hermitian=True) * scale


@dataclass(frozen=True)
class _Fit:
    """What the design leaves unexplained: `spare_scores` in the corpus, `scores` and `answers` in the checked rows."""

    corpus: Corpus
    rows: NDArray
    design: NDArray | csr_array
    solver: NDArray  # (terms, checked): turns the checked posts' values into their coefficients
    spare_scores: NDArray
    scores: NDArray
    answers: NDArray
    leverage: NDArray
    beyond_corpus: bool

    def coefficient(self, wanted: NDArray, used: NDArray, prior: NDArray) -> Coefficient:
        """The truth is `wanted` times all posts' labels. The checked labels alone give `used` times theirs."""
        corpus, rows = self.corpus, self.rows
        slope, errors = self._slope(used, prior)
        estimate = used @ corpus.answers[rows] + slope * (wanted @ corpus.scores - used @ corpus.scores[rows])

        # Posts that are not checked, and any that outweigh all the checked ones, may err too: the latter all one way.
        size = np.abs(wanted)
        unreached = np.maximum(size - corpus.chances * (size[rows] / corpus.chances[rows]).max(), 0)
        undrawable = size[corpus.chances == 0].sum()
        unseen = max(size @ size - size[rows] @ size[rows], 0) + (unreached.sum() - undrawable) ** 2
        counts = (self.leverage < 1 - 1e-9) / corpus.chances[rows]
        usual = _ratio(counts @ errors**2, counts.sum())
        excess = used - wanted[rows]
        parts = excess[:, None] * errors
        spread = excess @ excess + unseen
        variance = _variance(excess, errors, usual) + unseen * usual
        freedom, influence = len(rows) - self.leverage.sum(), None
        if self.beyond_corpus:
            parts, spread = used[:, None] * errors, max(spread, used @ used)
            from_scores = wanted[:, None] * self.spare_scores * slope
            variance = np.maximum(variance, _variance(used, errors, usual) + (from_scores**2).sum(0))
            if corpus.clusters is not None:
                _, cluster, sizes = np.unique(corpus.clusters[rows], return_inverse=True, return_counts=True)
                clusters = sizes.sum() ** 2 / (sizes @ sizes)
                from_scores[rows] += parts
                influence = csr_array(from_scores.T) @ _membership(corpus.clusters)
                variance = np.maximum(variance, (influence * influence).sum(1) * clusters / (clusters - 1))
                spread = max(spread, (np.bincount(cluster, used) ** 2).sum())
                parts, freedom = _membership(cluster).T @ parts, min(freedom, clusters - 1)

        rooms = self._rooms(wanted, slope)
        below, above = _reaches(variance, parts, rooms, spread, np.abs(used).sum(), freedom)
        # The truth moves in steps of one post, which shows when most of a small corpus is checked.
        further = undrawable + rooms * min(size.mean(), spread / size.sum()) / 2
        interval = Interval(estimate, estimate - below - further[0], estimate + above + further[1])
        return Coefficient(interval, slope, influence)

    def _rooms(self, wanted: NDArray, slope: NDArray) -> NDArray:
        """The typical size of an error that would lower the coefficient, and of one that would raise it: 0 to 1."""
        scores, answers = self.corpus.scores, self.corpus.answers[self.rows]
        expected = np.clip(self.design @ (self.solver @ (answers - slope * scores[self.rows])) + slope * scores, 0, 1)
        rise = np.where(wanted[:, None] > 0, 1 - expected, expected)
        return np.array([_ratio(wanted**2 @ room**2, wanted**2 @ room) for room in (1 - rise, rise)])

    def _slope(self, used: NDArray, prior: NDArray) -> tuple[NDArray, NDArray]:
        """The slope that makes the variance least, and each checked post's error under the slope of the others."""
        pull = used**2 / (used @ used)
        firmness = PRIOR_POSTS * (pull @ pull) * (self.spare_scores**2).mean(0) + 1e-12
        both, own = pull[:, None] * self.scores * self.answers, pull[:, None] * self.scores**2
        above, below = both.sum(0) + firmness * prior, own.sum(0) + firmness
        errors = self.answers - np.maximum((above - both) / (below - own), 0) * self.scores
        return np.maximum(above / below, 0), errors / np.sqrt(np.maximum(1 - self.leverage, 1e-9))[:, None]


def _variance(weights: NDArray, errors: NDArray, usual: NDArray) -> NDArray:
    """Of the weighted errors' sum. Where a few heavy posts decide it, their luck must not put it below the `usual`."""
    squares = weights**2
    seen, deciding = squares @ errors**2, _ratio(squares.sum() ** 2, squares @ squares)
    return np.maximum(seen, (deciding * seen + USUAL_POSTS * squares.sum() * usual) / (deciding + USUAL_POSTS))


def _reaches(variance: NDArray, parts: NDArray, rooms: NDArray, spread: float, total: float, freedom: float) -> NDArray:
    """How far the truth may lie below and above: the furthest values that a test would not reject, as Wilson's are.

    If the truth is further out, errors towards it are commoner than the sample shows, and the variance is greater.
    It grows at the rate of the errors' skew, counting one error more, on that side, than was seen.
    `spread` is the variance that errors of size 1 would give, and `total` the sum of the checked posts' weights.
    """
    step, sureness = spread / total, rooms.prod(0)
    unseen = rooms * step
    # A sure classifier errs seldom, greatly and both ways, so a sample may miss one kind: allow for one of each.
    variance = variance + 2 * step**2 * sureness**4
    skew = _ratio(np.outer([-1, 1], (parts**3).sum(0)) + unseen**3, (parts**2).sum(0) + unseen**2)
    skew = np.where(skew < 0, SHRINKING * (1 - sureness) * skew, skew)
    critical = stdtrit(max(freedom, 1), 0.975) ** 2
    damping = 1 + critical * step / total
    half = critical * skew / (2 * damping)
    # A bounded label's variance cannot stay as high far from the estimate. That holds less the more the scores explain.
    variance /= damping ** np.minimum(2 - rooms.sum(0), 1) ** 2
    # The second is Wilson's limit for errors of which none was seen.
    return np.maximum(half + np.sqrt(half**2 + critical * variance), critical * unseen / damping)


def _pooled_slope(corpus: Corpus) -> NDArray:
    """Of labels on scores in all checked posts, starting from 1, which is right for calibrated scores."""
    rows = corpus.checked
    scores, answers = (x[rows] - x[rows].sum(0) / max(len(rows), 1) for x in (corpus.scores, corpus.answers))
    firmness = PRIOR_POSTS * corpus.scores.var(0) + 1e-12
    return np.maximum(((scores * answers).sum(0) + firmness) / ((scores**2).sum(0) + firmness), 0)


def _membership(clusters: NDArray) -> csr_array:
    return csr_array((np.ones(len(clusters)), clusters, np.arange(len(clusters) + 1)))


def _ratio(above: NDArray | float, below: NDArray | float) -> NDArray:
    return np.asarray(above / np.where(np.asarray(below) > 0, below, np.inf))
