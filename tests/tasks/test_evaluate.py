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


def test_training_rows_are_counted_aloud(trained, posts_file, test_file, caplog):
    assert evaluate(trained, test_file)["training_rows"] == 0
    assert "too high" not in caplog.text
    copies = pd.read_csv(posts_file)[:3].assign(text=lambda rows: "RT @someone: " + rows["text"])
    assert evaluate(trained, pd.concat([pd.read_csv(test_file), copies]))["training_rows"] == 3
    assert "3 of the 63 rows are training posts" in caplog.text


def test_intervals_resample_whole_groups(trained, test_file, tmp_path, capsys):
    rows = pd.read_csv(test_file)[:20].assign(author=range(20))
    pd.concat([rows] * 25).to_csv(tmp_path / "repeated.csv")
    widths = []
    for option in ([], ["--group-column", "author"]):
        assert main(["evaluate", str(trained), str(tmp_path / "repeated.csv"), "--json", *option]) == 0
        low, high = json.loads(capsys.readouterr().out)["intervals"]["accuracy"]
        widths.append(high - low)
    assert widths[1] > 3 * widths[0]


@pytest.mark.parametrize(("name", "columns"), [("target", Columns()), ("about", Columns(target="about"))])
def test_a_model_of_one_target_refuses_rows_about_another(zero_shot_model, name, columns):
    predictor = Predictor(zero_shot_model)
    data = pd.DataFrame({"text": ["a", "b"], "label": predictor.labels[:2], name: predictor.question.target})
    assert evaluate(predictor, data, columns=columns)["rows"] == 2
    with pytest.raises(StanceMoEError, match="the tunnel"):
        evaluate(predictor, data.assign(**{name: "the tunnel"}), columns=columns)


def test_the_model_is_compared_with_several_coders(trained, test_file, tmp_path, capsys):
    pd.read_csv(test_file).assign(second=lambda rows: rows["label"]).to_csv(tmp_path / "coded.csv")
    command = ["evaluate", str(trained), str(tmp_path / "coded.csv"), "--label-column", "label"]
    assert main([*command, "--label-column", "second", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["coders"]["model_agreement"] == pytest.approx(scores["accuracy"])
