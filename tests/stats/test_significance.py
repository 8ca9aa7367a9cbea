import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from stancemoe_hf.stats import metrics
from stancemoe_hf.stats.significance import holm, paired_test, scores, verdict

LABELS = ["a", "b", "c"]


def study(rows, *error_rates):
    random = np.random.default_rng(1)
    gold = np.arange(rows) % 3
    return gold, *(np.where(random.random(rows) < x, random.integers(3, size=rows), gold) for x in error_rates)


def f1(gold, predicted):
    return metrics.overall(metrics.confusion(gold, predicted, 3))["f1"]


def test_scores_are_the_mean_over_seeds():
    gold, *seeds = study(90, 0.2, 0.6)
    result = scores(gold, np.array(seeds), LABELS)
    by_class = np.array([f1_score(gold, x, average=None) for x in seeds])
    assert result["f1_by_seed"] == pytest.approx(by_class.mean(1))
    assert result["ensemble"]["f1"]["value"] == pytest.approx(by_class.mean())
    assert [result["per_class"][x]["f1"]["value"] for x in LABELS] == pytest.approx(by_class.mean(0))


def test_intervals_match_scipy():
    gold, first, second = study(200, 0.3, 0.5)

    def both(gold, first, second):
        return f1(gold, first), f1(gold, first) - f1(gold, second)

    expected = stats.bootstrap(
        (gold, first, second), both, paired=True, n_resamples=3000, method="percentile", rng=0
    ).confidence_interval
    ours = (
        scores(gold, first[None], LABELS)["ensemble"]["f1"],
        paired_test(gold, first[None], second[None], 3)["difference"],
    )
    assert [x["low"] for x in ours] == pytest.approx(expected.low, abs=0.008)
    assert [x["high"] for x in ours] == pytest.approx(expected.high, abs=0.008)


def test_p_matches_scipy_s_exact_permutation_test():
    gold, first, second = study(11, 0.3, 1.0)
    expected = stats.permutation_test(
        (first, second), lambda a, b: f1(gold, a) - f1(gold, b), permutation_type="samples", n_resamples=np.inf
    )
    result = paired_test(gold, first[None], second[None], 3)
    assert 0.01 < expected.pvalue < 0.9
    assert result["p"] == pytest.approx(expected.pvalue, abs=0.015)
    assert result["difference"]["value"] == pytest.approx(expected.statistic)


def test_four_more_right_answers_prove_nothing_however_many_seeds_repeat_them():
    gold = np.arange(210) % 3
    worse = np.where(np.arange(210) < 4, (gold + 1) % 3, gold)
    assert paired_test(gold, np.array([worse] * 3), np.array([gold] * 2), 3)["p"] == pytest.approx(2 / 2**4, abs=0.01)
    assert paired_test(gold, worse[None], worse[None], 3)["p"] == 1


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []


def test_a_difference_needs_a_small_p_and_seeds_that_agree():
    assert verdict(0.01, [0.7, 0.72], [0.8]) == "worse"
    assert verdict(0.01, [0.9], [0.8]) == "better"
    assert verdict(0.06, [0.7], [0.8]) == "within noise"
    assert verdict(0.01, [0.6, 0.81], [0.8, 0.85]) == "within noise"


def test_a_rare_class_counts_in_every_resample():
    gold = np.array([0] * 97 + [1] * 3)
    assert scores(gold, np.zeros((1, 100), int), ["a", "b"])["ensemble"]["f1"]["high"] == 0.5


def test_copies_within_a_group_do_not_make_a_difference_significant():
    gold = np.repeat(np.arange(30) % 2, 50)
    wrong_groups = np.arange(1500) // 50
    one, other = gold ^ (wrong_groups < 4), gold ^ (wrong_groups >= 23)
    assert paired_test(gold, one[None], other[None], 2)["p"] < 0.01
    by_group = paired_test(gold, one[None], other[None], 2, np.repeat(range(30), 50))
    assert by_group["p"] > 0.05
    assert by_group["difference"]["low"] < 0 < by_group["difference"]["high"]
