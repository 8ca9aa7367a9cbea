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


def test_the_threshold_is_the_lowest_that_reaches_the_precision():
    confidence, correct = np.array([0.9, 0.8, 0.7, 0.7, 0.5]), np.array([True, True, True, False, False])
    assert [metrics.threshold_for_precision(confidence, correct, p) for p in (1, 0.75, 0.5)] == [0.8, 0.7, 0.5]
    assert metrics.threshold_for_precision(confidence, ~correct, 0.9) == np.inf
