from dataclasses import replace

import pandas as pd
import pytest

from stancemoe_hf import Columns, RunRecord
from stancemoe_hf.data.splits import read_data
from stancemoe_hf.tasks.report.verdict import verdict
from tests.encoders import ROWS
from tests.records import save, simulated

POSTS = pd.DataFrame([row | {"text": f"{row['text']} {copy}"} for row in ROWS for copy in range(3)])
DATA = read_data(POSTS, None, Columns(), 2, 0)


def baseline(skill):
    record = simulated(DATA, [skill] * 2, seed=1)
    return record.metrics["out_of_fold"] | {"predicted": record.out_of_fold.predicted.tolist()}


@pytest.mark.parametrize(
    ("name", "skill", "answer", "step"),
    [
        ("zero-shot", 0.4, "Yes", "stancemoe predict"),
        ("zero-shot", 0.7, "Cannot tell", "stancemoe predict"),
        ("zero-shot", 0.9, "No", "stancemoe zero-shot"),
        ("TF-IDF", 0.9, "No", "--recipe multilingual"),
    ],
)
def test_a_baseline_is_beaten_only_beyond_noise(name, skill, answer, step):
    found = verdict(replace(simulated(DATA, [0.7] * 2), baselines={name: baseline(skill)}))
    assert found.findings[name].answer == answer
    assert step in found.next_step


@pytest.mark.parametrize(("rows", "last", "answer"), [(720, 0.75, "Yes"), (720, 0.7, "No"), (60, 0.7, "Cannot tell")])
def test_more_labels_are_advised_unless_the_curve_is_surely_flat(rows, last, answer):
    curve = [{"labels": 10, "f1": 0.5}, {"labels": 20, "f1": 0.7}, {"labels": 40, "f1": last}]
    data = read_data(POSTS[:rows], None, Columns(), 2, 0)
    found = verdict(replace(simulated(data, [0.7] * 2), learning_curve=curve))
    assert found.findings["labels"].answer == answer
    assert ("stancemoe sample" in found.next_step) == (answer != "No")


def test_a_model_that_guesses_is_not_recommended():
    assert verdict(simulated(DATA, [0, 0])).next_step.startswith("Do not use this model")
    few = read_data(POSTS[:60], None, Columns(), 2, 0)
    assert "better than guessing" in verdict(simulated(few, [0, 0])).next_step


@pytest.mark.parametrize(("skill", "answer"), [(1, "Yes"), (0.5, "No")])
def test_the_model_is_set_against_the_coders_also_in_a_copy(skill, answer, tmp_path, monkeypatch):
    second = POSTS.label.where(POSTS.index % 10 > 0, "Unsure")
    data = read_data(POSTS.assign(coder_b=second), None, Columns(label=["label", "coder_b"]), 2, 0)
    save(simulated(data, [skill] * 2), tmp_path / "model")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another-computer"))
    finding = verdict(RunRecord.load(tmp_path / "model")).findings["coders"]
    assert finding.answer == answer
    assert "two coders agree on 90.0%" in finding.evidence
    assert not any(b"coder_b" in file.read_bytes() for file in (tmp_path / "model/run").iterdir())
