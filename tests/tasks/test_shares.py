"""`shares` with a model: whose predictions they are, posts that it was trained on, and no checked sample."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf import StanceMoEError, predict, regress, sample, shares
from stancemoe_hf.cli import main
from stancemoe_hf.stats.prevalence import soften
from stancemoe_hf.store.held_out import HeldOut
from stancemoe_hf.store.locating import model_id
from stancemoe_hf.tasks.estimation import unchecked
from tests.conftest import write_csv
from tests.encoders import LABELS, ROWS, TEXTS
from tests.tasks.corpora import figures, read

SCORES = [f"score_{label}" for label in LABELS]
RECIPES = [f"Whisk {count} eggs, add flour and butter, then bake for {count + 20} minutes." for count in range(60)]


@pytest.fixture(scope="module")
def predictions(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    weeks = ["week 10", "week 2", "$\\no$", ""]
    rows = [{"text": text, "week": weeks[row % 4], "score": 7} for row, text in enumerate([*TEXTS[180:], ""])]
    predict(trained, write_csv(folder / "corpus.csv", rows), folder / "labelled.csv")
    return folder / "labelled.csv"


@pytest.fixture
def frame(predictions):
    return pd.read_csv(predictions)


def scored(random, gold, lean):
    """A model that gives the second label too often, by `lean`."""
    scores = np.exp(2 * (random.normal(size=(len(gold), 3)) + 2 * np.eye(3)[gold] + [0, lean, 0]))
    return scores / scores.sum(1, keepdims=True)


def test_a_corpus_of_another_balance_gets_its_true_shares(trained, monkeypatch):
    random, gold = np.random.default_rng(0), np.arange(3000) % 3
    monkeypatch.setattr(
        unchecked, "_labelled", lambda *_: unchecked.Labelled(gold, scored(random, gold, 1), None, None)
    )
    truth = np.array([0.75, 0.05, 0.2])
    corpus = pd.DataFrame(scored(random, np.repeat([0, 1, 2], (truth * 4000).astype(int)), 1), columns=SCORES)
    share, low, high, counted, _ = figures(shares(trained, corpus, assume_alike=True)).T
    assert share == pytest.approx(truth, abs=0.02)
    assert ((low < truth) & (truth < high) & (high - low < 0.1)).all()
    assert counted[1] > 0.2


def test_each_target_is_corrected_by_its_own_labelled_posts(trained_with_targets, monkeypatch):
    random, gold, leans = np.random.default_rng(0), np.arange(3000) % 3, {"bridge": 1.5, "ferry": -1.5}
    scores = np.concatenate([scored(random, gold, lean) for lean in leans.values()])
    labelled = unchecked.Labelled(np.tile(gold, 2), scores, np.repeat(list(leans), len(gold)), None)
    monkeypatch.setattr(unchecked, "_labelled", lambda *_: labelled)
    truth, targets = np.tile([0, 0, 0, 1, 2], 800), np.repeat(["Bridge", "Ferry"], [3500, 500])
    scores = np.where(targets[:, None] == "Bridge", scored(random, truth, 1.5), scored(random, truth, -1.5))
    corpus = pd.DataFrame(scores, columns=[f"score_{x}" for x in HeldOut.load(trained_with_targets).labels])
    for rows, options in [(corpus.assign(target=targets), {}), (corpus[:3500], {"target": "bridge"})]:
        found = shares(trained_with_targets, rows, assume_alike=True, **options)
        assert [row["share"] for row in found] == pytest.approx([0.6, 0.2, 0.2], abs=0.03)
    pooled = shares(trained_with_targets, corpus, assume_alike=True)
    assert pooled[1]["share"] > 0.3


def test_a_target_that_the_model_never_saw_is_withheld(trained_with_targets, caplog):
    corpus = pd.DataFrame({"text": TEXTS[:90] * 2, "target": ["bridge"] * 90 + ["tunnel"] * 90})
    found = shares(trained_with_targets, predict(trained_with_targets, corpus), "target")
    assert [row["share"] is None for row in found[::3]] == [False, True]
    assert "not trained on" in caplog.text


def test_another_topic_is_withheld_unless_the_user_insists(trained, caplog, tmp_path):
    corpus = predict(trained, RECIPES)
    found = shares(trained, corpus, plot=tmp_path / "none.png")
    assert {(row["share"], row["low"], row["high"]) for row in found} == {(None, None, None)}
    assert sum(row["counted"] for row in found) == pytest.approx(1)
    assert "words clearly differ" in caplog.text
    assert "stancemoe sample" in caplog.text
    assert None not in [row["low"] for row in shares(trained, corpus, assume_alike=True)]


def test_only_the_group_on_another_topic_is_withheld(trained):
    corpus = pd.DataFrame({"text": TEXTS + RECIPES[:30], "forum": ["town"] * len(TEXTS) + ["food"] * 30})
    assert [row["share"] is None for row in shares(trained, predict(trained, corpus), "forum")[::3]] == [True, False]


def test_a_corpus_that_cannot_be_compared_is_withheld(trained, frame, tmp_path, monkeypatch, caplog):
    assert shares(trained, frame)[0]["share"] is not None
    assert shares(trained, frame.drop(columns="text"))[0]["share"] is None
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another computer"))
    assert shares(shutil.copytree(trained, tmp_path / "copy"), frame)[0]["share"] is None
    assert "not on this computer" in caplog.text


def test_a_zero_shot_model_needs_a_checked_sample(zero_shot_model, tmp_path):
    corpus = predict(zero_shot_model, pd.DataFrame(ROWS).rename(columns={"label": "truth"}))
    with pytest.raises(StanceMoEError, match="stancemoe sample"):
        shares(zero_shot_model, corpus)
    sheet = read(sample(corpus, tmp_path / "sheet.jsonl", 120))
    found = shares(zero_shot_model, corpus, checked=sheet.assign(label=sheet.truth))
    assert found == shares(None, corpus[["text", *SCORES]], checked=sheet.assign(label=sheet.truth))
    assert max(row["high"] - row["low"] for row in found) < 0.15


def test_a_compact_model_s_scores_are_not_used_where_it_was_taught_the_sample(single_model, caplog):
    corpus = predict(single_model, TEXTS[:60] + RECIPES)
    sheet = pd.DataFrame(ROWS[:60])
    found = shares(single_model, corpus, checked=sheet)
    assert [row["share"] for row in found] == pytest.approx([(sheet.label == label).mean() for label in LABELS])
    assert "coded labels alone" in caplog.text


def test_a_cascade_of_models_that_did_not_teach_each_other_needs_a_checked_sample(trained, single_model):
    corpus = predict(single_model, TEXTS).assign(predicted_by=f"{model_id(str(single_model))}+{model_id(str(trained))}")
    with pytest.raises(StanceMoEError, match="errors of this cascade are unknown"):
        shares(single_model, corpus)


def test_checked_posts_that_were_trained_on_count_by_their_held_out_scores(trained, tmp_path):
    corpus = predict(trained, pd.DataFrame(ROWS).rename(columns={"label": "truth"}))
    sheet = read(sample(corpus, tmp_path / "sheet.jsonl", 100)).assign(label=lambda x: x.truth)
    known, held_out = HeldOut.load(trained).trained_on(corpus.text)
    expected = corpus[SCORES].to_numpy(copy=True)
    assert np.abs(expected[known] - held_out).max() > 0.05
    expected[known] = held_out
    for model in (trained, None):
        found = shares(model, corpus, checked=sheet, export=tmp_path / "export.parquet")
        assert pd.read_parquet(tmp_path / "export.parquet")[SCORES].to_numpy() == pytest.approx(expected)
        assert "out-of-fold" in found.methods
    assert "out-of-fold" in regress(corpus.assign(x=corpus.index), sheet, "Neutral", "x").methods


def test_a_sample_that_is_the_training_set_has_its_scores_softened(trained, tmp_path):
    corpus = predict(trained, TEXTS[:90] + [f"{text} Again." for text in TEXTS])
    shares(trained, corpus, checked=pd.DataFrame(ROWS[:90]), export=tmp_path / "export.parquet")
    used = pd.read_parquet(tmp_path / "export.parquet")[SCORES].to_numpy()
    assert used[:90] == pytest.approx(soften(HeldOut.load(trained).trained_on(TEXTS[:90])[1]))
    assert used[90:] == pytest.approx(soften(corpus[SCORES][90:].to_numpy()))


def test_groups_are_in_natural_order_and_each_is_as_if_alone(trained, predictions, frame, caplog):
    found = shares(trained, predictions, "Week")
    assert list(found[0]) == ["group", "label", "share", "low", "high", "counted", "posts"]
    assert [row["group"] for row in found[::3]] == ["", "$\\no$", "week 2", "week 10"]
    assert sum(row["posts"] for row in found[::3]) == len(TEXTS[180:])
    assert "Left out 1 row" in caplog.text
    week = frame[frame.week == "week 2"]
    for grouped, alone in zip(found[6:9], shares(trained, week, subset=True), strict=True):
        assert grouped == pytest.approx(alone | {"group": "week 2"})
        assert alone["counted"] == pytest.approx((week.predicted_label == alone["label"]).mean())


def test_copies_in_a_cluster_add_nothing_and_a_weight_counts_as_copies(trained, frame):
    frame = frame.dropna(subset=SCORES).assign(post=lambda x: x.index, likes=lambda x: 1 + x.index % 3)
    copies = shares(trained, frame.loc[frame.index.repeat(frame.likes)], cluster="post", subset=True)
    assert figures(copies)[:, :4] == pytest.approx(figures(shares(trained, frame, weight="likes", subset=True))[:, :4])


def test_a_file_saved_with_decimal_commas_gives_the_same(trained, predictions, frame, tmp_path):
    frame.to_csv(tmp_path / "german.csv", sep=";", decimal=",", index=False)
    assert shares(trained, tmp_path / "german.csv") == shares(trained, predictions)


def test_headers_in_another_case_or_with_spaces_give_the_same(trained, predictions, frame, tmp_path):
    frame.rename(columns=lambda name: f"{name.upper()} ").to_csv(tmp_path / "loud.csv", index=False)
    assert shares(trained, tmp_path / "loud.csv") == shares(trained, predictions)


def test_hundreds_of_groups_with_a_plot(trained, frame, tmp_path):
    frame = frame.dropna(subset=SCORES).sample(5000, replace=True, random_state=0).assign(week=np.arange(5000) % 500)
    found = shares(trained, frame, "week", plot=tmp_path / "a.png", subset=True)
    assert [row["group"] for row in found[::3]] == [str(week) for week in range(500)]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("by", [[], ["--by", "week"]])
def test_the_command_states_its_assumption(trained, predictions, tmp_path, capsys, by):
    command = ["shares", str(trained), str(predictions), *by]
    assert main([*command, "--plot", str(tmp_path / "shares.png")]) == 0
    assert "These shares assume" in " ".join(capsys.readouterr().out.split())
    assert main([*command, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == shares(trained, predictions, *by[1:])
    assert "These shares assume" in printed.err


def test_a_compact_model_s_fewer_held_out_posts_give_wider_intervals(trained, single_model, frame):
    small, large = (figures(shares(x, frame.assign(predicted_by=model_id(str(x))))) for x in (single_model, trained))
    assert (small[:, 2] - small[:, 1]).mean() > (large[:, 2] - large[:, 1]).mean()


def test_scores_unlike_any_labelled_posts_are_withheld(trained, frame, caplog):
    corpus = pd.DataFrame([[1, 0, 0]] * 500, columns=SCORES).assign(text=(TEXTS * 3)[:500])
    assert shares(trained, corpus)[0]["share"] is None
    assert "fit no mix" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(predicted_by="m0123456789"), "another model"),
        (lambda x: x.assign(predicted_by=[*x.predicted_by[:-9], *["m0123456789"] * 9]), "another model"),
        (lambda x: x.assign(predicted_label=x.predicted_label.replace("Neutral", "Pro-Ferry")), "top score"),
        (lambda x: x[x.predicted_label != "Neutral"], r"lacks \d+ of the 61 rows(?s:.*)--subset"),
        (lambda x: x[:-3], "lacks 3 of"),
        (lambda x: pd.concat([x[:-1], x[:1]]), "lacks 1 and repeats 1"),
    ],
)
def test_predictions_that_are_not_as_the_model_wrote_them_are_refused(trained, frame, change, message):
    with pytest.raises(StanceMoEError, match=message):
        shares(trained, change(frame))


def test_sorted_predictions_are_whole(trained, frame):
    assert figures(shares(trained, frame.sort_values(SCORES))) == pytest.approx(figures(shares(trained, frame)))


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
