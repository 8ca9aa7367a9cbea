import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from statsmodels.api import WLS
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from stancemoe_hf.stats.prediction_powered import Corpus, Interval, coefficients, difference, shares


def population(random, mix, skill, posts=1500):
    truth = np.eye(len(mix))[random.choice(len(mix), posts, p=mix)]
    return truth, softmax(1.5 * (random.normal(size=truth.shape) + skill * truth), 1)


def checked(truth, scores, rows, weights=None, clusters=None, chances=None):
    answers = np.full(truth.shape, np.nan)
    answers[rows] = truth[rows]
    chances = np.full(len(truth), len(rows) / len(truth)) if chances is None else chances
    return Corpus(scores, answers, chances, np.ones(len(truth)) if weights is None else weights, clusters)


@pytest.mark.parametrize("clustered", [False, True])
def test_it_agrees_with_the_same_estimator_built_from_statsmodels(clustered):
    random = np.random.default_rng(0)
    truth, scores = population(random, [0.6, 0.4], 1.5, 100_000)
    clusters = np.arange(len(truth)) // 5
    if clustered:
        truth, scores = truth[clusters], scores[clusters]
    design = np.c_[np.ones(len(truth)), random.normal(size=len(truth) // 5)[clusters] + truth[:, 0]]
    weights, chances = random.uniform(1, 2, len(truth)), np.where(clusters % 2, 0.02, 0.04)
    rows = np.flatnonzero(random.random(len(truth) // 5)[clusters] < chances)
    corpus = checked(truth, scores, rows, weights, clusters if clustered else None, chances)
    for term, fit in enumerate(coefficients(corpus, design)):
        imputed = fit.slope[0] * scores[:, 0]
        fits = [
            WLS(outcome[own], design[own], weight[own]).fit(
                **({"cov_type": "cluster", "cov_kwds": {"groups": clusters[own]}} if clustered else {"cov_type": "HC2"})
            )
            for outcome, own, weight in [
                (imputed, slice(None), weights),
                (truth[:, 0] - imputed, rows, weights / chances),
            ]
        ]
        estimate, low, high = (x[0] for x in fit.interval)
        assert estimate == pytest.approx(sum(x.params[term] for x in fits))
        assert (high - low) / 2 == pytest.approx(1.96 * np.hypot(*(x.bse[term] for x in fits)), rel=0.06)


def test_a_difference_has_newcombe_s_interval():
    first, second = (
        Interval(*np.array([x / n, *proportion_confint(x, n, method="wilson")])) for x, n in [(9, 30), (2, 50)]
    )
    assert difference(first, second)[1:] == pytest.approx(confint_proportions_2indep(9, 30, 2, 50, method="newcomb"))


def test_a_label_that_no_checked_post_has_may_still_be_as_common_as_wilson_allows():
    truth = np.eye(2)[np.zeros(50_000, dtype=int)]
    (fit,) = shares(checked(truth, np.full(truth.shape, 0.5), np.arange(50)), [np.arange(len(truth))])
    assert [x[1] for x in fit.interval] == pytest.approx(
        [0, 0, proportion_confint(0, 50, method="wilson")[1]], abs=0.005
    )


@pytest.mark.parametrize("case", ["plain", "hard labels", "heavy weights", "copies", "useless"])
def test_fifty_checked_posts_cover_and_are_worth_no_less_than_alone(case):
    random = np.random.default_rng(1)
    truth, scores = population(random, [0.55, 0.42, 0.03], 0 if case == "useless" else 1.6)
    clusters = np.arange(len(truth)) // 3 if case == "copies" else None
    if case == "hard labels":
        scores = np.eye(3)[scores.argmax(1)]
    if case == "copies":
        truth, scores = truth[clusters], scores[clusters]
    goal, found, alone = [], [], []
    for _ in range(400):
        # New weights each time: in one corpus, the model's luck on its few heaviest posts would decide the worth.
        weights = random.lognormal(0, 2 * (case == "heavy weights"), len(truth))
        goal.append(np.average(truth, 0, weights))
        rows = random.choice(len(truth), 50, replace=False)
        if case == "copies":
            rows = np.flatnonzero(np.isin(clusters, random.choice(len(truth) // 3, 17, replace=False)))
        found.append(shares(checked(truth, scores, rows, weights, clusters), [np.arange(len(truth))])[0].interval)
        alone.append(np.average(truth[rows], 0, weights[rows]))
    share, low, high = np.transpose(found, (1, 0, 2))
    assert ((low <= goal) & (goal <= high)).mean(0).min() >= 0.92  # 400 draws measure it to about a point
    worth = (np.subtract(alone, goal) ** 2).mean(0) / ((share - goal) ** 2).mean(0)
    assert worth.min() > 0.88
    assert case == "useless" or worth[0] > 1.5


def test_each_group_trusts_the_scores_as_far_as_they_serve_it():
    random = np.random.default_rng(2)
    truth, scores = population(random, [0.5, 0.5], 2, 4000)
    scores[2000:] = random.permutation(scores[2000:])
    good, useless = shares(checked(truth, scores, np.arange(0, 4000, 10)), np.split(np.arange(4000), 2))
    assert useless.slope[0] < 0.2 < 0.85 < good.slope[0]


def test_posts_that_could_not_be_drawn_may_have_any_label():
    truth, scores = population(np.random.default_rng(3), [0.5, 0.5], 5, 1000)
    chances = np.repeat([0.5, 0], [800, 200])
    (fit,) = shares(checked(truth, scores, np.arange(400), chances=chances), [np.arange(1000)])
    assert (fit.interval.high - fit.interval.low > 0.2).all()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(5, 40), st.floats(0, 8), st.floats(0, 4), st.booleans())
def test_shares_and_limits_are_ordered_within_0_and_1(seed, size, skill, tail, clustered):
    random = np.random.default_rng(seed)
    truth, scores = population(random, random.dirichlet([0.3] * 3), skill, 40)
    corpus = checked(
        truth, scores.round(), np.arange(size), random.lognormal(0, tail, 40), np.arange(40) if clustered else None
    )
    share, low, high = shares(corpus, [np.arange(40)])[0].interval
    assert (np.diff([np.zeros(3), low, share, high, np.ones(3)], axis=0) >= 0).all()
    assert share.sum() == pytest.approx(1)
