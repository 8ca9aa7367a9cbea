"""What has been published stays true: the reference card, and folders saved in each format version."""

import json
import runpy

import pytest
from huggingface_hub import ModelCard
from transformers import pipeline

from stancemoe_hf import RunRecord
from tests.encoders import ROOT


def test_the_reference_card_is_what_its_generator_writes():
    folder = ROOT / "model_card"
    card = runpy.run_path(folder / "generate.py")["render"](json.loads((folder / "record.json").read_text()))
    assert (folder / "README.md").read_text() == card
    assert len(ModelCard(card).data.eval_results) == 8


def test_a_folder_of_format_1_opens_whole():
    folder = ROOT / "tests/fixtures/format-1"
    record, saved = RunRecord.load(folder), json.loads((folder / "run/metrics.json").read_text())
    assert record.metrics["test"]["f1"] == saved["test"]["f1"]
    answers = pipeline("text-classification", model=str(folder))(record.test.posts.texts)
    assert [answer["label"] for answer in answers] == [record.data.labels[i] for i in record.test.predicted]
    assert [answer["score"] for answer in answers] == pytest.approx(record.test.probabilities.max(1), abs=1e-4)
