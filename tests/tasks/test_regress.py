import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import wls

from stancemoe_hf import StanceMoEError, regress, shares
from stancemoe_hf.cli import main
from tests.tasks.corpora import coded, predictions

CORPUS = predictions()


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return coded(CORPUS, tmp_path_factory.mktemp("sheet"), 300, by="party")


def test_with_every_post_checked_it_is_least_squares(tmp_path):
    corpus = CORPUS[:400].assign(y=lambda x: 1.0 * (x.truth == "favor"), time=lambda x: 1.7e9 + 1e4 * x.index)
    corpus.loc[:9, "time"] = None
    found = regress(corpus, coded(corpus, tmp_path, 400), "Favor", ["party", "time"], weight="likes")
    assert [row["term"] for row in found] == ["intercept", "party=b", "time"]
    expected = wls("y ~ party + time", corpus, weights=corpus.likes).fit().params
    assert [row["estimate"] for row in found] == pytest.approx(expected.tolist(), rel=1e-5)


def test_it_finds_the_effect_that_predicted_labels_shrink(sheet):
    true, naive = (
        (CORPUS[x] == "favor").groupby(CORPUS.party).mean().diff()["b"] for x in ("truth", "predicted_label")
    )
    effect = regress(CORPUS, checked=sheet, label="favor", on=["party"])[1]
    assert naive < effect["low"] < true < effect["high"]
    gap = shares(None, CORPUS, "party", checked=sheet, differences=True)[1]
    assert [effect[x] for x in ("estimate", "low", "high")] == pytest.approx(
        [gap[x] for x in ("difference", "low", "high")], abs=0.01
    )


def test_a_value_with_no_checked_post_has_no_effect(sheet):
    unseen = ~CORPUS.id.isin(sheet.id) & (CORPUS.index < 30)
    found = regress(CORPUS.assign(side=CORPUS.party.where(~unseen, "c")), sheet, "favor", "side")
    assert [row["estimate"] is None for row in found] == [False, False, True]
    found = regress(CORPUS.assign(side=CORPUS.party.where(~unseen, "A")), sheet, "favor", ["side", "likes"])
    assert [row["estimate"] is None for row in found] == [True, True, True, False]


def test_the_command_prints_and_exports(sheet, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CORPUS.to_csv("all.csv", index=False)
    sheet.to_csv("sheet.csv", index=False)
    command = "regress all.csv --checked sheet.csv --label favor --on party --on likes --cluster author"
    assert main([*command.split(), "--json", "--export", "export.parquet", "--output", "effects.parquet"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == regress(CORPUS, sheet, "favor", ["party", "likes"], cluster="author")
    assert pd.read_parquet("effects.parquet").to_dict("records") == json.loads(printed.out)
    assert "clustering by author" in printed.err
    export = pd.read_parquet("export.parquet")
    assert export.score.tolist() == pytest.approx(CORPUS.score_favor.tolist())
    np.testing.assert_array_equal(export.coded, (CORPUS.truth == "favor").where(CORPUS.id.isin(sheet.id)).astype(float))
    assert (export.checked / export.chance).sum() == pytest.approx(len(CORPUS))


@pytest.mark.parametrize(
    ("label", "on", "message"),
    [
        ("pro", ["party"], "--label"),
        ("favor", ["date"], "different value"),
        ("favor", ["party", "copy"], "cannot be told apart"),
        ("favor", ["one"], "cannot be told apart"),
        ("favor", ["region"], "--on"),
        ("favor", [], "--on"),
    ],
)
def test_mistakes_are_named(sheet, label, on, message):
    with pytest.raises(StanceMoEError, match=message):
        regress(CORPUS.assign(copy=CORPUS.party, one=1), sheet, label, on)
