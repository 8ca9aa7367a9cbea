import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import chisquare

from stancemoe_hf import StanceMoEError, sample
from stancemoe_hf.cli import main
from stancemoe_hf.data import read_posts, write_table
from stancemoe_hf.tasks.estimation import batches
from tests.tasks.corpora import STANCES, coded, predictions, read

CORPUS = predictions()
RECORD = ["sample_order", "sample_post", "sample_draw", "sample_chance"]


def test_the_sheet_has_the_corpus_s_columns_and_no_guess(tmp_path):
    corpus = CORPUS.rename(columns={"score": "score_2"}).assign(fold_agreement=1, previous_predicted_label="favor")
    corpus.insert(0, "score", 7)
    sheet = read(sample(corpus.assign(label="favor"), tmp_path / "sheet.jsonl", 40))
    assert list(sheet) == ["text", "label", "score", "id", "party", "date", "likes", "author", "truth", *RECORD]
    assert sheet.label.isna().all()
    assert sheet.sample_order.tolist() == list(range(1, 41))
    assert sheet.sample_chance.tolist() == [40 / 2000] * 40
    assert CORPUS.set_index("id").text[sheet.id].tolist() == sheet.text.tolist()


def test_chances_do_not_give_away_a_guess_that_divides_the_draw(tmp_path):
    sheet = coded(CORPUS, tmp_path, 60, by="predicted_label")
    assert "sample_chance" not in sheet
    assert CORPUS.set_index("id").predicted_label[sheet.id].value_counts().tolist() == [20, 20, 20]


def test_every_post_has_the_same_chance_at_every_place_in_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 7)
    corpus = CORPUS[["text", "truth"]][:30].assign(row=range(30), side=["x"] * 20 + ["y"] * 10)
    rows = np.array([coded(corpus, tmp_path, 6, seed=seed, by="side").row for seed in range(100)])
    for drawn in (rows, rows[:, :2]):
        counts = np.bincount(drawn.ravel(), minlength=30)
        assert chisquare(counts, np.repeat([1 / 40, 1 / 20], [20, 10]) * counts.sum()).pvalue > 0.001


def test_a_small_group_is_taken_whole_and_the_others_share_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 64)
    corpus = CORPUS.assign(party=[*CORPUS.party[:-4], *"cccc"])
    first = coded(corpus, tmp_path, 64, by="party")
    assert first.party.value_counts().to_dict() == {"a": 30, "b": 30, "c": 4}
    assert first.groupby("party").sample_chance.first().tolist() == pytest.approx(
        (first.party.value_counts() / corpus.party.value_counts()).tolist()
    )
    second = coded(corpus, tmp_path, 64, "second.jsonl", by="party", exclude=first)
    assert second.party.value_counts().to_dict() == {"a": 32, "b": 32}
    assert not set(first.id) & set(second.id)


def test_rows_without_a_post_are_not_drawn(tmp_path):
    sheet = read(sample(pd.DataFrame({"text": ["one", "", "[deleted]", "two"]}), tmp_path / "a.jsonl", 10))
    assert (sorted(sheet.text), sheet.sample_chance.tolist()) == (["one", "two"], [1, 1])


def test_the_seed_decides_the_draw(tmp_path):
    first, again, other = (coded(CORPUS, tmp_path, 20, seed=seed).id.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_the_workbook_is_ready_to_code_and_trains_when_coded(tmp_path, capsys):
    corpus = CORPUS.assign(text="=" + CORPUS.text, stance="old")
    write_table(tmp_path / "corpus.csv", list(corpus), corpus.to_numpy())
    assert main(["sample", str(tmp_path / "corpus.csv"), "--output", str(tmp_path / "a.xlsx"), "--size", "100"]) == 0
    assert "±9.6 points" in capsys.readouterr().err
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    sheet = book.active
    assert (sheet["A2"].data_type, sheet["A2"].alignment.wrap_text, sheet["C2"].data_type) == ("s", True, "s")
    assert str(sheet.data_validations.dataValidation[0].sqref) == "B2:B101"
    assert [cell.value for cell in book["Labels"]["A"]] == STANCES
    for row in range(2, 52):
        sheet.cell(row, 2, STANCES[row % 3])
    book.save(tmp_path / "a.xlsx")
    posts = read_posts(tmp_path / "a.xlsx")
    assert (len(posts), sorted(set(posts.labels))) == (50, STANCES)
    assert set(posts.texts) <= set(corpus.text)
    with pytest.raises(StanceMoEError, match="--overwrite"):
        sample(corpus, tmp_path / "a.xlsx")


def test_memory_does_not_grow_with_the_corpus(tmp_path):
    peaks = []
    for posts in (10, 5000, 20_000):  # The first run imports.
        write_table(tmp_path / "corpus.csv", ["text", "side"], ([f"post {row}", row % 3] for row in range(posts)))
        tracemalloc.start()
        sample(tmp_path / "corpus.csv", tmp_path / "sheet.csv", by="side")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 500_000


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": 0}, "--size"), ({"by": "id"}, "more groups than"), ({"by": "region"}, "no column 'region'")],
)
def test_mistakes_are_named(tmp_path, options, message):
    with pytest.raises(StanceMoEError, match=message):
        sample(CORPUS, tmp_path / "sheet.csv", **options)
