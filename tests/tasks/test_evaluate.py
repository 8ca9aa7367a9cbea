import json

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

from stancemoe_hf.cli import main
from stancemoe_hf.data import Columns
from stancemoe_hf.model.errors import StanceMoEError
from stancemoe_hf.scoring.predictor import Predictor
from stancemoe_hf.tasks import evaluate as evaluation
from stancemoe_hf.tasks.evaluate import evaluate
from stancemoe_hf.tasks.predict import predict


def test_scores_are_those_of_the_predictions(trained, test_file, capsys, monkeypatch):
    monkeypatch.setattr(evaluation, "WINDOW_ROWS", 7)
    rows = predict(trained, test_file)
    assert main(["evaluate", str(trained), str(test_file), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["accuracy"] == pytest.approx(accuracy_score(rows["label"], rows["predicted_label"]))
    assert scores["f1"] == pytest.approx(f1_score(rows["label"], rows["predicted_label"], average="macro"))


def test_the_table_names_every_class(trained, test_file, capsys):
    assert main(["evaluate", str(trained), str(test_file)]) == 0
    out = capsys.readouterr().out
    assert all(label in out for label in ("Neutral", "Pro-Bridge", "Pro-Ferry"))


def test_spellings_blank_rows_and_a_column_to_divide_by(trained, caplog):
    data = pd.DataFrame({"text": ["a", "b", "c"], "label": ["NEUTRAL ", "", "pro-ferry"], "town": ["x", "x", "y"]})
    scores = evaluate(trained, data, columns=Columns(target="town"))
    assert (scores["rows"], list(scores["by_target"])) == (2, ["x", "y"])
    assert "1 row(s) with a blank label, the first at DataFrame row 2" in caplog.text
    with pytest.raises(StanceMoEError, match="'Pro-Tunnel'"):
        evaluate(trained, data.assign(label="Pro-Tunnel"))


def test_a_model_that_needs_targets(trained_with_targets):
    data = pd.DataFrame({"text": ["a", "b"], "label": Predictor(trained_with_targets).labels[:2]})
    with pytest.raises(StanceMoEError, match="--target"):
        evaluate(trained_with_targets, data)
    fixed = evaluate(trained_with_targets, data, target="the bridge")
    assert fixed["confusion"] == evaluate(trained_with_targets, data.assign(target="the bridge"))["confusion"]
