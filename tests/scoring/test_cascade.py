import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf import Predictor, RunRecord, StanceMoEError, compact, evaluate, predict
from stancemoe_hf.cli import main
from stancemoe_hf.scoring import corpus
from stancemoe_hf.scoring.cascade import Cascade, choose_threshold, held_out_scores
from stancemoe_hf.store.held_out import HeldOut
from stancemoe_hf.store.locating import model_id
from stancemoe_hf.tasks import compact as distillation
from tests.encoders import TEXTS


@pytest.fixture(scope="module")
def made(trained, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cascade") / "small"
    unlabelled = [" ".join(text.split()[1:]) for text in TEXTS[:180]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distillation, "find_spec", lambda _: None)
        return folder, compact(trained, folder, unlabelled=unlabelled, encoder=encoder, epochs=3, learning_rate=3e-3)


@pytest.fixture
def small(made):
    return made[0]


def test_the_threshold_is_the_lowest_that_reaches_the_agreement():
    confidence = np.linspace(0.5, 1, 101)[1:]
    small = np.column_stack([confidence, 1 - confidence])
    large = small.copy()
    assert choose_threshold(small, large) == 0
    large[[5, 20, 40, 60, 80]] = [0, 1]
    assert confidence[5] < choose_threshold(small, large) < confidence[6]  # four in a hundred may differ


def test_each_post_gets_the_scores_of_the_model_that_is_named(made, trained):
    small, measured = made
    both, ours, theirs = predict(small, TEXTS, ask=trained), predict(small, TEXTS), predict(trained, TEXTS)
    asked = both["answered_by"] == "large"
    assert 0 < asked.mean() < 1
    assert asked.tolist() == (ours["score"] <= measured["cascade"]["threshold"]).tolist()
    numbers = ["score_Neutral", "score_Pro-Ferry", "fold_agreement"]
    np.testing.assert_allclose(both[numbers], ours[numbers].mask(asked, theirs[numbers]), atol=1e-5)
    assert set(both["predicted_by"]) == {f"{model_id(str(small))}+{model_id(str(trained))}"}


def test_the_f1_that_compact_promises_is_the_one_that_evaluate_finds(made, trained, test_file, capsys):
    small, measured = made
    assert main(["evaluate", str(small), str(test_file), "--ask", str(trained), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["f1"] == pytest.approx(measured["cascade_f1"])
    assert f"their cascade {measured['cascade_f1']:.1%}" in " ".join(distillation.describe(measured))


def test_a_stopped_cascade_goes_on(small, trained, test_file, tmp_path, monkeypatch):
    command = ["predict", str(small), str(test_file), "--ask", str(trained), "--output", str(tmp_path / "out.csv")]
    score, windows = Cascade.score, []

    def stopping(self, texts, targets):
        windows.append(texts[0])
        return sys.exit() if len(windows) == 3 else score(self, texts, targets)

    monkeypatch.setattr(corpus, "WINDOW_ROWS", 20)
    monkeypatch.setattr(Cascade, "score", stopping)
    with pytest.raises(SystemExit):
        main(command)
    assert main(command) == 0
    assert windows == [TEXTS[180], TEXTS[200], TEXTS[220], TEXTS[220]]
    expected = predict(small, test_file, ask=trained)["answered_by"]
    assert pd.read_csv(tmp_path / "out.csv")["answered_by"].tolist() == expected.tolist()


def test_held_out_scores_follow_the_same_rule_with_the_teachers_out_of_fold_scores(made, trained):
    small, measured = made
    own, teacher = HeldOut.load(small), RunRecord.load(trained).out_of_fold.probabilities
    unsure = own.probabilities.max(1, keepdims=True) <= measured["cascade"]["threshold"]
    assert unsure.any()
    for model in (small, None):
        found = held_out_scores(model, Predictor(small, ask=trained).identity)
        np.testing.assert_allclose(found.probabilities, np.where(unsure, teacher[own.rows], own.probabilities))
    with pytest.raises(StanceMoEError, match="not made by"):
        held_out_scores(small, model_id(str(trained)))


def test_another_large_model_is_asked_but_its_errors_are_not_claimed(small, trained, caplog):
    cascade = Predictor(small, ask=trained / "fold-1")
    assert "did not teach" in caplog.text
    with pytest.raises(StanceMoEError, match="errors of this cascade are unknown"):
        held_out_scores(small, cascade.identity)


def test_a_small_model_without_a_stored_threshold_gets_one_from_the_records(small, trained, tmp_path):
    file = shutil.copytree(small, tmp_path / "older") / "config.json"
    config, own = json.loads(file.read_text()), HeldOut.load(small)
    del config["training_summary"]["cascade"]
    file.write_text(json.dumps(config))
    expected = choose_threshold(own.probabilities, own.teacher_probabilities)
    assert Predictor(file.parent, ask=trained).scorer.threshold == expected


def test_models_that_do_not_fit_together_are_refused(small, trained, trained_with_targets, test_file):
    with pytest.raises(StanceMoEError, match="each post's target"):
        evaluate(small, test_file, ask=trained_with_targets)
    with pytest.raises(StanceMoEError, match="Name the small model first"):
        Predictor(trained, ask=small)
