"""What has been published stays true: the reference card, and folders saved in each format version."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import ModelCard
from transformers import pipeline

from stancemoe_hf import Predictor, RunRecord, StanceMoEError
from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from tests.encoders import ROOT, TEXTS

FIXTURES = ROOT / "tests/fixtures"
# The test posts of each. format-1 is from before the first release, and the other two of that format are from it.
TEST_POSTS = dict.fromkeys(("format-1-ensemble", "format-1-compact", "format-2"), TEXTS[48:60])
TEST_POSTS["format-1"] = json.loads((FIXTURES / "format-1/run/posts.json").read_text())["test"]["texts"]
OWN_CODE = """
import json, sys
sys.modules["stancemoe_hf"] = None
from transformers import pipeline
def load(name): return pipeline("text-classification", model=name, trust_remote_code=True)
print(json.dumps([load(name)(sys.argv[1]) for name in sys.argv[2:]]))
"""


def classify(folder, posts, **options):
    return pipeline("text-classification", model=str(folder), **options)(posts)


def test_the_reference_card_is_what_its_generator_writes():
    folder = ROOT / "model_card"
    card = runpy.run_path(folder / "generate.py")["render"](json.loads((folder / "record.json").read_text()))
    assert (folder / "README.md").read_text() == card
    assert len(ModelCard(card).data.eval_results) == 8


@pytest.mark.parametrize("name", TEST_POSTS)
def test_a_folder_gives_the_scores_that_its_run_recorded(name):
    record = RunRecord.load(folder := FIXTURES / name)
    assert record.metrics["test"]["f1"] == json.loads((folder / "run/metrics.json").read_text())["test"]["f1"]
    answers = classify(folder, TEST_POSTS[name])
    assert [answer["label"] for answer in answers] == [record.data.labels[i] for i in record.test.predicted]
    assert [answer["score"] for answer in answers] == pytest.approx(record.test.probabilities.max(1), abs=1e-4)


def test_each_folder_and_fold_gives_the_same_through_its_own_code(tmp_path):
    folders = [FIXTURES / name for name in (*TEST_POSTS, "format-1-ensemble/fold-1", "format-2/fold-1")]
    environment = os.environ | {"HF_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", OWN_CODE, TEXTS[0], *folders], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[pytest.approx(classify(x, TEXTS[0])[0], abs=1e-6)] for x in folders]


def test_the_graphs_of_format_1_still_run():
    pytest.importorskip("onnxruntime")
    exact, rounded = (Predictor(FIXTURES / "format-1-compact", precision=x)(TEXTS[:20]) for x in ("fp32", "int8"))
    np.testing.assert_allclose(rounded.probabilities, exact.probabilities, atol=0.02)


@pytest.mark.parametrize("name", ["format-1", "format-1-ensemble", "format-1-ensemble/fold-1", "format-1-compact"])
@pytest.mark.parametrize("in_place", [False, True])
def test_format_1_is_saved_as_format_2_with_equal_scores(name, in_place, tmp_path):
    if in_place:
        shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    StanceMoE.from_pretrained(tmp_path if in_place else FIXTURES / name).save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == 2
    assert classify(tmp_path, TEXTS[:9]) == [pytest.approx(x, abs=1e-6) for x in classify(FIXTURES / name, TEXTS[:9])]
    kept = {file.name for file in tmp_path.glob("fold-*/*")}
    assert kept <= {"config.json", "fold.safetensors", "relay.py", "tokenizer_config.json"}


@pytest.mark.parametrize(
    ("folder", "file"),
    [("", "fold-0/trunk.safetensors"), ("", "tokenizer.json"), ("fold-1", "model.safetensors.index.json")],
)
def test_a_cut_file_of_format_1_is_named(folder, file, tmp_path):
    copy = shutil.copytree(FIXTURES / "format-1-ensemble", tmp_path / "copy") / folder
    os.truncate(copy / file, 200)
    with pytest.raises(StanceMoEError, match=f"^{file} in .* damaged"):
        StanceMoE.from_pretrained(copy)
