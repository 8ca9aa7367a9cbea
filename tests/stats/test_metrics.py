import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score, precision_recall_fscore_support

from stancemoe_hf.stats import metrics


def test_the_papers_confusion_matrix_gives_the_papers_scores():
    cells = np.repeat(np.arange(9), [67, 2, 2, 0, 70, 0, 4, 4, 62])
    scores = metrics.score(cells // 3, cells % 3, ["a", "b", "c"])
    assert [round(100 * scores[name], 2) for name in ("accuracy", "precision", "recall", "f1")] == [
        94.31,
        94.45,
        94.31,
        94.26,
    ]
    assert scores["intervals"]["f1"] == pytest.approx([0.909, 0.972], abs=0.005)
    assert "f_avg" not in scores


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_scikit_learn(seed):
    gold, predicted, target = np.random.default_rng(seed).integers(3, size=(3, 25))
    scores = metrics.score(gold, predicted, ["AGAINST", "none", "Favor", "unused"], target.astype(str).tolist())
    expected = precision_recall_fscore_support(gold, predicted, average="macro", zero_division=0)[:3]
    assert [scores[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert scores["f_avg"] == pytest.approx(f1_score(gold, predicted, labels=[0, 2], average="macro"))
    own = target == 1
    assert scores["by_target"]["1"]["f1"] == pytest.approx(f1_score(gold[own], predicted[own], average="macro"))


def test_the_temperature_undoes_a_known_distortion():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 3))
    gold = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert metrics.fit_temperature(gold, logits / 3) == pytest.approx(1 / 3, rel=0.06)
    assert metrics.calibration_error(gold, softmax(logits, 1)) < 0.03
    assert metrics.calibration_error(gold, softmax(logits / 3, 1)) > 0.15


def test_a_rare_class_that_is_never_found_counts_in_every_resample():
    assert metrics.score([0] * 97 + [1] * 3, [0] * 100, ["a", "b"])["intervals"]["f1"][1] == 0.5


@pytest.mark.parametrize("rows", [12, 60, 600])
def test_rows_without_an_error_do_not_prove_a_perfect_model(rows):
    gold = np.arange(rows) % 3
    assert metrics.score(gold, gold, ["a", "b", "c"])["intervals"]["accuracy"] == pytest.approx([1 - 3 / rows, 1])


def test_groups_are_resampled_whole():
    gold, predicted = np.random.default_rng(0).integers(2, size=(2, 50))
    alone = metrics.score(gold, predicted, ["a", "b"])["intervals"]["f1"]
    repeated = np.repeat(gold, 20), np.repeat(predicted, 20), ["a", "b"]
    assert metrics.score(*repeated, groups=np.repeat(range(50), 20))["intervals"]["f1"] == pytest.approx(alone)
    by_rows = metrics.score(*repeated)["intervals"]["f1"]
    assert np.ptp(by_rows) < np.ptp(alone) / 3
    assert metrics.score(*repeated, groups=["one"] * 1000)["intervals"]["f1"] == by_rows


def test_the_threshold_is_the_lowest_whose_precision_is_certain_enough():
    confidence, correct = np.repeat([0.9, 0.8, 0.5], 100), np.arange(300) < 190
    thresholds = [metrics.threshold_for_precision(confidence, correct, p) for p in (1, 0.97, 0.95, 0.9, 0.5)]
    assert thresholds == [np.inf, np.inf, 0.9, 0.8, 0.5]
    assert metrics.threshold_for_precision(confidence, np.zeros(300, bool), 0.01) == np.inf


@pytest.mark.parametrize(("rows", "precision"), [(150, 0.95), (150, 0.85), (1000, 0.95), (1000, 0.85)])
def test_the_threshold_seldom_falls_short_on_new_posts(rows, precision):
    random, short = np.random.default_rng(0), []
    for _ in range(300):
        confidence = random.uniform(0.5, 1, rows)
        threshold = metrics.threshold_for_precision(confidence, random.random(rows) < confidence, precision)
        short.append((threshold + 1) / 2 < precision)
    assert np.mean(short) <= 0.05
