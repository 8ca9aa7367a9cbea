import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf import Columns, RunRecord, StanceMoEError, train
from stancemoe_hf.data.splits import read_data
from stancemoe_hf.store.compact_record import CompactRecord
from stancemoe_hf.store.held_out import HeldOut
from stancemoe_hf.store.locating import model_id
from stancemoe_hf.store.rows import posts_folder
from stancemoe_hf.store.run_record import FoldResult
from tests.encoders import ROOT, ROWS
from tests.records import save, simulated

POSTS = pd.DataFrame(ROWS).assign(author=[f"author-{row // 2}" for row in range(len(ROWS))], note="own-column")


@pytest.fixture(scope="module")
def data():
    return read_data(POSTS[:200], POSTS[200:], Columns(group="author"), 2, 0)


@pytest.fixture
def model(data, tmp_path):
    return save(simulated(data, [0.8, 0.8]), tmp_path / "model")


def test_a_model_folder_holds_no_post_and_repeating_the_command_stores_them_again(tiny_recipe, tmp_path, monkeypatch):
    options = {"test": POSTS[60:70], "recipe": tiny_recipe, "folds": 2, "epochs": 1, "columns": Columns(group="author")}
    train(POSTS[:60], tmp_path / "model", **options)
    content = b"".join(file.read_bytes() for file in (tmp_path / "model").rglob("*") if file.is_file())
    assert [x for x in [*POSTS.text[:70], "author-1", "own-column"] if x.encode() in content] == []

    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy")
    assert RunRecord.load(copy).out_of_fold.posts.texts == list(POSTS.text[:60])
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another-computer"))
    with pytest.raises(StanceMoEError, match="repeat the command"):
        RunRecord.load(copy).out_of_fold.posts.texts  # noqa: B018
    trained_at = (copy / "run/fold-0.json").stat().st_mtime_ns
    assert train(POSTS[:60], copy, **options).out_of_fold.posts.texts == list(POSTS.text[:60])
    assert (copy / "run/fold-0.json").stat().st_mtime_ns == trained_at


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_the_stored_posts_are_their_owners_alone(model):
    file = posts_folder() / json.loads((model / "run/rows.json").read_text())["posts_file"]
    assert (posts_folder().stat().st_mode & 0o77, file.stat().st_mode & 0o77) == (0, 0)


def test_a_copy_on_another_computer_has_every_score(model, tmp_path, monkeypatch):
    record, here = RunRecord.load(model), HeldOut.load(model)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another-computer"))
    there = HeldOut.load(model)
    assert RunRecord.load(model).metrics == record.metrics
    assert (here.texts, there.texts) == (list(POSTS.text[:200]), None)
    known, scores = there.trained_on([POSTS.text[200], f"RT @a: {POSTS.text[7]}", POSTS.text[3]])
    assert known.tolist() == [False, True, True]
    assert scores == pytest.approx(record.out_of_fold.probabilities[[7, 3]])


def test_a_data_directory_that_cannot_be_written_costs_only_the_posts(data, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    assert len(HeldOut.load(save(simulated(data, [1, 1]), tmp_path / "model"))) == 200
    assert "Cannot store the posts" in caplog.text


def test_a_compact_model_has_its_teachers_scores_beside_its_own(data, tmp_path):
    teacher, rows = simulated(data, [0.9, 0.9]), np.arange(0, 200, 10)
    result = FoldResult(np.random.default_rng(0).normal(size=(20, 3)))
    student = CompactRecord(replace(data, test=None), rows, result, teacher.out_of_fold.logits)
    held_out = HeldOut.load(save(student, tmp_path, "compact"))
    assert held_out.texts == list(POSTS.text[rows])
    assert held_out.probabilities == pytest.approx(student.held_out.probabilities)
    assert held_out.teacher_probabilities == pytest.approx(teacher.out_of_fold.probabilities[rows])
    expected = [student.held_out.probabilities[0], teacher.out_of_fold.probabilities[1]]
    assert held_out.trained_on(POSTS.text[:2])[1] == pytest.approx(np.array(expected))
    with pytest.raises(StanceMoEError, match="compact model, which has no folds"):
        RunRecord.load(tmp_path)


def test_a_model_without_a_run_has_no_held_out_scores(tmp_path):
    assert HeldOut.find(tmp_path) is HeldOut.find("someone/model") is None
    with pytest.raises(StanceMoEError, match="zero-shot"):
        HeldOut.load(tmp_path)


def test_held_out_scores_load_without_torch(model):
    code = f"""
import sys, types
sys.modules["stancemoe_hf"] = package = types.ModuleType("stancemoe_hf")  # its own import registers the models
package.__path__ = [{str(ROOT / "stancemoe_hf")!r}]
from stancemoe_hf.store.held_out import HeldOut
HeldOut.load({str(model)!r}).trained_on(["a post"])
assert not {{"torch", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_model_is_found_by_the_id_in_its_predictions(trained):
    assert (HeldOut.by_id(model_id(str(trained))).logits == HeldOut.load(trained).logits).all()
    assert HeldOut.by_id("m0123456789") is HeldOut.by_id(str(trained)) is None


def test_format_1_keeps_its_weights_and_temperature():
    folder = ROOT / "tests/fixtures/format-1"
    record, saved = RunRecord.load(folder), json.loads((folder / "run/metrics.json").read_text())
    assert record.fold_weights == [fold["weight"] for fold in saved["folds"]]
    assert record.temperature == saved["temperature"]
    assert HeldOut.load(folder).texts == record.out_of_fold.posts.texts


@pytest.mark.parametrize("name", ["settings", "rows", "folds", "fold-1", "metrics"])
def test_a_cut_file_is_named(model, name):
    file = model / "run" / f"{name}.json"
    file.write_bytes(file.read_bytes()[:20])
    with pytest.raises(StanceMoEError, match=f"{name}.json is damaged"):
        RunRecord.load(model)


def test_a_missing_file_is_named(model):
    (model / "run/fold-1.json").unlink()
    with pytest.raises(StanceMoEError, match=r"fold-1\.json is missing"):
        RunRecord.load(model)


def test_baselines_and_the_learning_curve_are_kept_and_the_repr_is_short(data, tmp_path):
    more = {"baselines": {"zero-shot": {"f1": 0.5}}, "learning_curve": [{"labels": 50, "f1": 0.6}]}
    record = RunRecord.load(save(replace(simulated(data, [1, 1]), **more), tmp_path))
    assert {name: getattr(record, name) for name in more} == more
    assert repr(record) == "RunRecord(200 rows, 2 folds, out-of-fold macro-F1 1.000)"


def test_a_fold_at_chance_is_left_out_of_the_ensemble_and_stays_in_the_scores(data):
    record = simulated(data, [1, 0])
    assert (record.faults, record.fold_weights) == ({1: "is no better than chance"}, [1, 0])
    assert record.metrics["out_of_fold"]["rows"] == 200
    assert record.metrics["out_of_fold"]["f1"] < 0.75
    single = [np.mean(x.test_logits.argmax(1) == record.test.gold) for x in record.results]
    assert record.metrics["test_folds"]["accuracy"] == pytest.approx(
        {"mean": np.mean(single), "std": np.std(single, ddof=1)}
    )
    assert len(HeldOut.of(record)) == (data.folds == 0).sum()


def test_a_fold_that_diverged_stays_in_the_scores(data):
    record = simulated(data, [1, 1])
    record.results[1].validation_logits[:] = np.nan
    assert record.faults == {1: "diverged"}
    assert record.metrics["out_of_fold"]["accuracy"] < 0.75


def test_a_run_that_only_guesses_has_failed_in_every_fold():
    many = pd.concat([POSTS.assign(text=POSTS.text + str(copy)) for copy in range(4)])
    assert set(simulated(read_data(many, None, Columns(), 3, 0), [0, 0, 0]).faults) == {0, 1, 2}


@pytest.mark.parametrize("each", [4, 8, 16, 32, 80])
def test_luck_alone_seldom_costs_a_fold(each):
    data = read_data(POSTS.groupby("label").head(each), None, Columns(), 5, 0)
    records = [simulated(data, [0.4] * data.fold_count, seed) for seed in range(200)]
    assert np.mean([min(record.fold_weights) < 0.01 or bool(record.faults) for record in records]) <= 0.03
