import numpy as np
import pytest
from scipy.special import softmax

from stancemoe_hf.stats.prevalence import Correction, soften

EVEN = np.ones(3) / 3
WEAK, STRONG = 1.1 * np.eye(3), 2.7 * np.eye(3)  # about 67% and 95% right
TWINS = np.array([[2, 0, 0], [0, 0, 0], [0, 0.15, 0]])  # two labels that can hardly be told apart


def draw(random, size, mix, centres, trained_on, folds):
    """Posts scored by an ensemble, which averages away the part of the noise that is each fold's own."""
    gold = random.choice(len(mix), size, p=mix)
    points = centres[gold] + random.normal(size=(size, len(mix))) * np.sqrt(0.85 + 0.15 / folds)
    return gold, softmax(points @ centres.T - (centres**2).sum(1) / 2 + np.log(trained_on), axis=1)


def estimate(correction, probabilities):
    return correction(soften(probabilities).mean(0)[None], np.array([len(probabilities)]))


def simulate(centres, size, labelled=1500, trained_on=EVEN, truth=None):
    """The error over that of counting, the coverage, and the mean width of each label's interval."""
    random, trials = np.random.default_rng(0), []
    for _ in range(150):
        mix = random.dirichlet(np.ones(len(centres))) if truth is None else np.array(truth)
        correction = Correction(*draw(random, labelled, trained_on, centres, trained_on, 1))
        scores = draw(random, size, mix, centres, trained_on, 5)[1]
        share, low, high, _ = (values[0] for values in estimate(correction, scores))
        assert share.sum() == pytest.approx(1)
        assert ((low >= 0) & (low <= share) & (share <= high) & (high <= 1)).all()
        counted = np.bincount(scores.argmax(1), minlength=len(mix)) / size
        trials.append([abs(share - mix), abs(counted - mix), (low <= mix) & (mix <= high), high - low])
    error, counting_error, coverage, width = np.mean(trials, 0)
    return error.sum() / counting_error.sum(), coverage.mean(), width


@pytest.mark.parametrize(
    ("centres", "size", "options", "most_error", "most_width"),
    [
        (WEAK, 2000, {}, 0.3, 0.13),
        (WEAK, 2000, {"trained_on": np.array([0.7, 0.2, 0.1])}, 0.25, 0.2),
        (WEAK, 2000, {"truth": [0, 0.1, 0.9]}, 0.2, 0.15),
        (WEAK, 2000, {"labelled": 150}, 0.6, 0.3),
        (WEAK, 10, {}, 1, 0.8),
        (STRONG, 2000, {}, 0.85, 0.06),
        (np.eye(2), 2000, {"trained_on": np.ones(2) / 2}, 0.3, 0.15),
        (1.5 * np.eye(6), 2000, {"trained_on": np.ones(6) / 6}, 0.5, 0.1),
    ],
    ids=["weak", "uneven", "absent label", "few labelled", "small group", "strong", "two labels", "six labels"],
)
def test_shares_beat_counting_and_their_intervals_cover(centres, size, options, most_error, most_width):
    error, coverage, width = simulate(centres, size, **options)
    assert error < most_error
    assert coverage >= 0.9
    assert width.mean() < most_width


def test_labels_that_look_alike_get_wide_intervals_and_the_other_keeps_a_narrow_one():
    error, coverage, width = simulate(TWINS, 2000)
    assert error < 1
    assert coverage >= 0.9
    assert width[0] < 0.12 and width[1:].min() > 0.5


def test_a_model_that_says_the_same_of_every_post_rules_nothing_out():
    same = np.tile([0.5, 0.3, 0.2], (90, 1))
    found = estimate(Correction(np.arange(90) % 3, same), same)
    assert found.share[0] == pytest.approx(EVEN, abs=1e-3)
    assert found.low.max() == 0 and found.high.min() == 1


def test_a_faultless_model_gives_its_counts():
    gold = np.arange(3000) % 3
    found = estimate(Correction(gold, np.eye(3)[gold]), np.eye(3)[[0] * 70 + [1] * 30])
    assert found.share[0] == pytest.approx([0.7, 0.3, 0], abs=0.002)
    assert [found.low[0, 0], found.high[0, 0]] == pytest.approx([0.604, 0.781], abs=0.003)  # Wilson's, for 70 of 100
