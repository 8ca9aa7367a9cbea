"""`shares` with a checked sample, from any classifier."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf import Columns, StanceMoEError, shares
from stancemoe_hf.cli import main
from stancemoe_hf.data import read_posts
from tests.tasks.corpora import SCORES, STANCES, coded, figures, predictions

CORPUS = predictions()
RECORD = ["sample_order", "sample_post", "sample_draw", "sample_chance"]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return coded(
        CORPUS.drop(columns=["predicted_label", "score", *SCORES]), tmp_path_factory.mktemp("sheet"), 200, by="party"
    )


def same(one, other):
    np.testing.assert_allclose(figures(one), figures(other), atol=1e-9)


def chances(corpus, sheets, folder):
    shares(None, corpus, checked=sheets, export=folder / "export.csv")
    return pd.read_csv(folder / "export.csv", encoding="utf-8-sig")


def test_repeated_uneven_draws_cover_the_truth_where_counting_misses_it(tmp_path):
    corpus = CORPUS[["text", "party", "truth", *SCORES]][:600]
    truth = corpus.truth.value_counts(normalize=True)[STANCES].to_numpy()
    runs = [shares(None, corpus, checked=coded(corpus, tmp_path, 60, by="party", seed=seed)) for seed in range(60)]
    share, low, high, counted, *_ = np.array([figures(rows) for rows in runs]).transpose(2, 0, 1)
    assert ((low <= truth) & (truth <= high)).mean() > 0.92
    assert np.abs(share.mean(0) - truth).max() < 0.025 < np.abs(counted[0] - truth).max() / 2
    assert share.sum(1) == pytest.approx(1)


def test_a_sheet_that_a_spreadsheet_sorted_and_mangled_gives_the_same(sheet, tmp_path):
    mangled = sheet.sort_values("truth").assign(id="1.7E+18", date="01/02/2024", label=lambda x: x.label.str.upper())
    mangled["text"] = ["#NAME?", *mangled.text[1:].str.replace("\n", "\r\n")]
    mangled.to_csv(tmp_path / "excel.csv", sep=";", decimal=",", index=False, encoding="cp1252")
    same(shares(None, CORPUS, "party", checked=tmp_path / "excel.csv"), shares(None, CORPUS, "party", checked=sheet))


def test_a_sheet_in_two_files_or_given_twice_gives_the_same(sheet):
    for parts in ([sheet[::2], sheet[1::2]], [sheet, sheet]):
        same(shares(None, CORPUS, checked=parts), shares(None, CORPUS, checked=sheet))


def test_copies_of_a_post_are_told_apart_in_predictions_of_another_order(tmp_path):
    corpus = CORPUS.assign(text=[f"post {row % 40}" for row in range(len(CORPUS))])
    sheet = coded(corpus, tmp_path)
    same(
        shares(None, corpus.sort_values("score"), "party", checked=sheet), shares(None, corpus, "party", checked=sheet)
    )
    bare = corpus[["text", *SCORES]]
    assert set(corpus.id[chances(bare, sheet, tmp_path).checked == 1]) == set(sheet.id)


def test_coding_may_stop_early(sheet, tmp_path):
    found = chances(CORPUS, sheet.assign(label=sheet.label[:60]), tmp_path)
    assert found.chance.groupby(CORPUS.party).mean().tolist() == pytest.approx(
        (30 / CORPUS.party.value_counts()).tolist()
    )
    same(shares(None, CORPUS, checked=sheet[:60]), shares(None, CORPUS, checked=sheet.assign(label=sheet.label[:60])))


@pytest.mark.parametrize("exclude", [True, False])
def test_a_second_sheet_with_other_strata_adds_to_the_chances(sheet, tmp_path, exclude):
    second = coded(CORPUS, tmp_path, 300, exclude=sheet if exclude else None)
    found, first = chances(CORPUS, [second, sheet], tmp_path), 100 / CORPUS.party.map(CORPUS.party.value_counts())
    assert found.checked.sum() == len({*sheet.id, *second.id})
    assert found.chance.to_numpy() == pytest.approx(first + (1 - first) * 300 / (1800 if exclude else 2000), abs=0.02)


def test_checking_every_post_leaves_no_doubt(tmp_path):
    corpus = CORPUS[:50]
    for row in shares(None, corpus, checked=coded(corpus, tmp_path), weight="likes"):
        truth = np.average(corpus.truth == row["label"], weights=corpus.likes)
        assert [row["share"], row["low"], row["high"]] == pytest.approx([truth] * 3, abs=1e-6)


def test_skipped_rows_leave_the_corpus_and_the_sample(sheet):
    skipped = CORPUS.id.isin(sheet.id[:10]) | (CORPUS.index % 100 == 0)
    corpus = CORPUS.copy()
    corpus.loc[skipped, [*SCORES, "predicted_label"]] = None
    (row, *_) = shares(None, corpus, checked=sheet.assign(label=sheet.label[5:]))
    assert (row["posts"], row["checked"]) == ((~skipped).sum(), (~sheet.id.isin(CORPUS.id[skipped])).sum())


def test_a_part_of_the_corpus_is_as_its_group(sheet):
    part = CORPUS[CORPUS.party == "b"]
    with pytest.raises(StanceMoEError, match="--subset"):
        shares(None, part, checked=sheet)
    alone, grouped = shares(None, part, checked=sheet, subset=True), shares(None, CORPUS, "party", checked=sheet)[3:]
    assert figures(alone) == pytest.approx(figures(grouped), abs=0.003)


def test_a_sheet_made_by_hand_needs_only_ids_and_labels(tmp_path, caplog):
    drawn = coded(CORPUS, tmp_path)
    same(shares(None, CORPUS.drop(columns="text"), checked=drawn[["id", "label"]]), shares(None, CORPUS, checked=drawn))
    assert "no record of its draw" in caplog.text


def test_an_uneven_sheet_made_by_hand_must_state_its_chances(sheet):
    with pytest.raises(StanceMoEError, match="sample_chance"):
        shares(None, CORPUS, checked=sheet[["text", "label"]])
    stated = shares(None, CORPUS, checked=sheet[["text", "label", "sample_chance"]])
    assert figures(stated) == pytest.approx(figures(shares(None, CORPUS, checked=sheet)), abs=1e-6)


def test_the_least_sure_posts_are_no_random_sample():
    with pytest.raises(StanceMoEError, match="more than chance"):
        shares(None, CORPUS, checked=CORPUS.nsmallest(100, "score").rename(columns={"truth": "label"}))


def test_labels_alone_serve_as_scores_and_may_lack_a_class(sheet):
    said = CORPUS[["text", "party"]].assign(predicted_label=CORPUS.predicted_label.replace("none", "Favor"))
    found = shares(None, said, checked=sheet)
    assert [row["label"] for row in found] == STANCES
    assert found[2]["counted"] == 0 < found[2]["low"] < (CORPUS.truth == "none").mean() < found[2]["high"]


def test_several_coders_count_by_their_majority(sheet):
    votes = sheet.assign(ann=sheet.label, bo="none", cy=sheet.label, label=None)
    expected = shares(None, CORPUS, checked=sheet)
    same(shares(None, CORPUS, checked=votes, columns=Columns(label=["bo", "ann", "cy"])), expected)
    long = votes.drop(columns="label").melt([*RECORD, "text"], ["bo", "ann", "cy"], "who", "label")
    same(shares(None, CORPUS, checked=long, columns=Columns(coder="who")), expected)


def test_a_group_with_few_checked_posts_gets_no_estimate(sheet, caplog):
    corpus = CORPUS.assign(side=np.where(CORPUS.id.isin(sheet.id[2:]) | (CORPUS.index < 1500), "many", "few"))
    few = shares(None, corpus, "side", checked=sheet)[0]
    assert (few["share"], few["low"], few["high"], few["counted"] > 0) == (None, None, None, True)
    assert "1 group(s) get no estimate" in caplog.text


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
        lambda days: days.dt.strftime("%a %b %d %H:%M:%S +0000 %Y"),
        lambda days: days.dt.strftime("%m/%d/%Y %I:%M %p"),
        lambda days: days.dt.strftime("%d.%m.%Y"),
        lambda days: (days - pd.Timestamp(0)) // pd.Timedelta("1s"),
        lambda days: days,
    ],
)
def test_dates_are_binned_and_crossed(sheet, written):
    days = pd.to_datetime(CORPUS.date)
    found = shares(None, CORPUS.assign(date=written(days)), ["party", "date"], checked=sheet, period="month")[::3]
    sizes = CORPUS.groupby(["party", days.dt.strftime("%Y-%m")]).size()
    assert [((row["group_party"], row["group_date"]), row["posts"]) for row in found] == list(sizes.items())
    assert found[0]["group"] == "a / 2024-01"


def test_differences_are_those_of_the_shares(sheet):
    first, second = np.split(figures(shares(None, CORPUS, "party", checked=sheet))[:, 0], 2)
    found = shares(None, CORPUS, "party", checked=sheet, differences=True, cluster="author")
    assert [(row["group"], row["versus"]) for row in found] == [("b", "a")] * 3
    assert [row["difference"] for row in found] == pytest.approx(second - first)
    assert found[0]["high"] < 0 < found[1]["low"]


def test_the_command_prints_saves_and_draws_without_torch(sheet, tmp_path):
    CORPUS.to_csv(tmp_path / "all.csv", index=False)
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    script = (
        "import sys; from stancemoe_command import main\n"
        "assert not main('sample all.csv --output more.xlsx --exclude sheet.csv'.split())\n"
        "assert not main('regress all.csv --checked sheet.csv --label favor --on party'.split())\n"
        "assert not main('shares all.csv --checked sheet.csv --period week --plot a.png --output a.csv'.split())\n"
        "assert 'torch' not in sys.modules"
    )
    path = f"import sys; sys.path[:0] = {sys.path!r}\n"
    done = subprocess.run([sys.executable, "-c", path + script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "stratified by party, of 200" in " ".join(done.stdout.split())
    saved = pd.read_csv(tmp_path / "a.csv")
    assert saved.group[::3].tolist() == [f"2024-W{week:02}" for week in range(1, 14)]
    assert saved.share.tolist() == pytest.approx(
        [row["share"] for row in shares(None, CORPUS, checked=sheet, period="week")]
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_repeated_options_are_all_used(sheet, tmp_path, capsys):
    CORPUS.assign(half=CORPUS.index % 2).to_csv(tmp_path / "all.csv", index=False)
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    command = ["shares", str(tmp_path / "all.csv"), "--checked", str(tmp_path / "sheet.csv"), "--by", "party"]
    assert main([*command, "--by", "half", "--json"]) == 0
    assert [row["group"] for row in json.loads(capsys.readouterr().out)[::3]] == ["a / 0", "a / 1", "b / 0", "b / 1"]
    assert main([*command, "--differences"]) == 0
    assert "minus" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(label=x.label.where(x.label != "none")), "Skipped posts"),
        (lambda x: x.assign(label=x.label.where(x.label != "none"))[["text", "label"]], "Skipped posts"),
        (lambda x: x[x.label != "none"], "has lost"),
        (lambda x: x.assign(label=None), "has a label yet"),
        (lambda x: x.assign(label=["favour", *x.label[1:]]), "'favour'"),
        (lambda x: x.drop(columns="sample_draw"), "lost the record"),
        (lambda x: x.assign(text=x.text.to_numpy()[::-1]), "sorted without"),
        (lambda x: x[["text", "label"]].assign(text=x.text + "!"), "are not in"),
        (lambda x: x[["party", "label"]], "Cannot tell which rows"),
    ],
)
def test_a_spoiled_sheet_is_refused(sheet, change, message):
    with pytest.raises(StanceMoEError, match=message):
        shares(None, CORPUS, checked=change(sheet))


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        (CORPUS, {"checked": None}, "stancemoe sample"),
        (pd.concat([CORPUS, CORPUS[:5]]), {}, "no chance"),
        (CORPUS[["text", "party"]], {}, "holds no predictions"),
        (CORPUS, {"weight": "party"}, "--weight"),
        (CORPUS.assign(likes="1,200"), {"weight": "likes"}, "thousands"),
        (CORPUS.assign(date="01/02/2024"), {"period": "day"}, "day or the month"),
        (CORPUS.assign(date="soon"), {"period": "day"}, "one column of dates"),
        (CORPUS, {"differences": True}, "--by"),
        (CORPUS, {"differences": True, "by": "author"}, "2 to 60"),
    ],
)
def test_mistakes_are_named(sheet, corpus, options, message):
    with pytest.raises(StanceMoEError, match=message):
        shares(None, corpus, **{"checked": sheet} | options)


def test_a_trained_model_without_its_record_may_have_seen_the_sheet(sheet, caplog):
    trained, untrained = (CORPUS.assign(predicted_by=f"{letter}0123456789") for letter in "mz")
    useless = CORPUS.drop(columns=["predicted_label", "score"]).assign(**dict.fromkeys(SCORES, 1 / len(SCORES)))
    alone, helped = (figures(shares(None, corpus, checked=sheet))[:, :3] for corpus in (useless, CORPUS))
    assert not np.allclose(alone, helped, atol=1e-3)
    np.testing.assert_allclose(figures(shares(None, trained, checked=sheet))[:, :3], alone, atol=1e-3)
    assert "--assume-unseen" in caplog.text
    for found in (shares(None, trained, checked=sheet, assume_unseen=True), shares(None, untrained, checked=sheet)):
        np.testing.assert_allclose(figures(found)[:, :3], helped)


def test_coders_copies_of_a_sheet_are_votes_on_the_same_posts(sheet):
    other = sheet.assign(label=np.where(np.arange(len(sheet)) < 10, "unclear", sheet.label))
    posts = read_posts([sheet, other], known_labels=STANCES)
    assert posts.labels == sheet.label.tolist()
    assert [len(set(votes.values())) for votes in posts.votes] == [2] * 10 + [1] * (len(sheet) - 10)
    assert read_posts([sheet[:50], sheet[50:]]).votes is None
