import json

import pandas as pd
import pytest

from stancemoe_hf import RunRecord, StanceMoEError, predict, shares
from stancemoe_hf.cli import main
from tests.conftest import write_csv
from tests.encoders import LABELS, TEXTS

SCORES = [f"score_{label}" for label in LABELS]


@pytest.fixture(scope="module")
def predictions(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    weeks = ["week 10", "week 2", "$\\no$", ""]
    rows = [{"text": text, "week": weeks[row % 4], "score": 7} for row, text in enumerate([*TEXTS[180:], ""])]
    predict(trained, write_csv(folder / "corpus.csv", rows), folder / "labelled.csv")
    return folder / "labelled.csv"


def test_the_labelled_posts_as_a_corpus_give_their_true_shares(trained):
    record = RunRecord.load(trained)
    parts = (record.out_of_fold, record.test)
    found = shares(trained, pd.concat(pd.DataFrame(part.probabilities, columns=SCORES) for part in parts))
    gold = [label for part in parts for label in part.posts.labels]
    assert [row["share"] for row in found] == pytest.approx([gold.count(label) / len(gold) for label in LABELS])


def test_each_target_is_corrected_by_its_own_labelled_posts(trained_with_targets):
    record = RunRecord.load(trained_with_targets)
    posts, columns = record.out_of_fold.posts, [f"score_{label}" for label in record.data.labels]
    frame = pd.DataFrame(record.out_of_fold.probabilities, columns=columns).assign(
        about=posts.targets, gold=posts.labels
    )
    for row in shares(trained_with_targets, frame.assign(about=frame.about.str.title()), "about"):
        assert row["share"] == pytest.approx((frame.gold[frame.about == row["group"].lower()] == row["label"]).mean())


def test_groups_are_in_natural_order_and_each_is_as_if_alone(trained, predictions, caplog):
    found, frame = shares(trained, predictions, "Week"), pd.read_csv(predictions)
    assert [row["group"] for row in found[::3]] == ["", "$\\no$", "week 2", "week 10"]
    assert sum(row["posts"] for row in found[::3]) == len(TEXTS[180:])
    assert "Left out 1 row" in caplog.text
    week = frame[frame.week == "week 2"]
    for grouped, alone in zip(found[6:9], shares(trained, week), strict=True):
        assert grouped == pytest.approx(alone | {"group": "week 2"})
        assert alone["counted"] == pytest.approx((week.predicted_label == alone["label"]).mean())


def test_a_file_saved_with_decimal_commas_gives_the_same(trained, predictions, tmp_path):
    pd.read_csv(predictions).to_csv(tmp_path / "german.csv", sep=";", decimal=",", index=False)
    assert shares(trained, tmp_path / "german.csv") == shares(trained, predictions)


def test_headers_in_another_case_or_with_spaces_give_the_same(trained, predictions, tmp_path):
    pd.read_csv(predictions).rename(columns=lambda name: f"{name.upper()} ").to_csv(tmp_path / "loud.csv", index=False)
    assert shares(trained, tmp_path / "loud.csv") == shares(trained, predictions)


def test_hundreds_of_groups_with_a_plot(trained, predictions, tmp_path):
    frame = pd.read_csv(predictions).dropna(subset=SCORES).sample(5000, replace=True, random_state=0)
    found = shares(trained, frame.assign(week=[row % 500 for row in range(5000)]), "week", plot=tmp_path / "a.png")
    assert [row["group"] for row in found[::3]] == [str(week) for week in range(500)]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("by", [[], ["--by", "week"]])
def test_the_command_states_its_assumption(trained, predictions, tmp_path, capsys, by):
    command = ["shares", str(trained), str(predictions), *by]
    assert main([*command, "--plot", str(tmp_path / "shares.png")]) == 0
    assert "These shares assume" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == shares(trained, predictions, *by[1:])
    assert "These shares assume" in printed.err


def test_a_compact_model(single_model, predictions):
    assert sum(row["share"] for row in shares(single_model, predictions)) == pytest.approx(1)


def test_scores_unlike_any_labelled_posts_are_named(trained, predictions, caplog):
    shares(trained, predictions)
    assert "fit no mix" not in caplog.text
    shares(trained, pd.DataFrame([[1, 0, 0]] * 500, columns=SCORES))
    assert "fit no mix" in caplog.text


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame({"text": ["a post"]}), {}, "no column 'score_Neutral'"),
        (pd.DataFrame([[0.33, 0.33, 0.33]], columns=SCORES), {}, "unrounded"),
        (pd.DataFrame([["high", 0.5, 0.5]], columns=SCORES), {}, "not numbers"),
        (pd.DataFrame([[None] * 3], columns=SCORES), {}, "no row with scores"),
        (pd.DataFrame([[1, 0, 0]], columns=SCORES), {"by": "month"}, "--by"),
        (pd.DataFrame([[1, 0, 0]], columns=SCORES), {"plot": "shares.gif"}, ".png"),
    ],
)
def test_mistakes_are_named(trained, frame, options, message):
    with pytest.raises(StanceMoEError, match=message):
        shares(trained, frame, **options)
