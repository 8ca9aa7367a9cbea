"""What a saved folder holds, and that all of it that decides an answer is verified."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForSequenceClassification, pipeline

from stancemoe_hf import StanceMoEEnsemble, StanceMoEError, StanceMoETokenizer
from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from stancemoe_hf.store.locating import model_id
from tests.encoders import LABELS, ROOT, TEXTS


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@torch.no_grad()
def logits(folder):
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    return model(**model.tokenizer(TEXTS[:3], padding=True, return_tensors="pt")).logits


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_the_saved_code_is_the_model_package_once(trained):
    package = {file.name for file in (ROOT / "stancemoe_hf/model").glob("[!_]*.py")}
    assert {file.name for file in trained.glob("*.py")} == package
    own = {file.name for file in (trained / "fold-1").iterdir()}
    assert own == {"config.json", "fold.safetensors", "relay.py", "tokenizer_config.json"}


def test_weights_are_stored_in_float16_where_that_loses_nothing(encoder, trained, tmp_path):
    half = shutil.copytree(encoder, tmp_path / "half")
    AutoModel.from_pretrained(encoder).half().save_pretrained(half)
    single = StanceMoE.from_encoder(half, LABELS, frozen_share=0.34)
    config = StanceMoEEnsemble.config_class.from_pretrained(trained)
    config.fold_weights = [1.0]
    whole = StanceMoEEnsemble(config, [single])
    whole.tokenizer = single.tokenizer
    for model, file in ((single, "model.safetensors"), (whole, "trunk.safetensors")):
        model.save_pretrained(folder := tmp_path / file.partition(".")[0])
        stored = load_file(folder / file)
        assert {stored[name].dtype for name in single.trunk_parameters()} == {torch.float16}
        torch.testing.assert_close(StanceMoE.from_pretrained(folder).state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_fold_that_is_saved_anew_is_whole(copy, tmp_path):
    expected = logits(copy / "fold-1")
    StanceMoE.from_pretrained(copy / "fold-1").save_pretrained(tmp_path / "alone")
    shutil.copytree(copy / "fold-1", tmp_path / "fold-1")
    shutil.rmtree(copy)
    torch.testing.assert_close(logits(tmp_path / "alone"), expected)
    with pytest.raises(StanceMoEError, match="only inside its ensemble"):
        logits(tmp_path / "fold-1")


@pytest.mark.parametrize("fold", ["", "fold-1"])
def test_an_edited_temperature_counts(fold, copy, trained):
    assert model_id(str(copy / fold)) == model_id(str(trained / fold))
    temperature = json.loads((copy / "config.json").read_text())["logit_temperature"]
    edit_json(copy / "config.json", logit_temperature=2 * temperature)
    torch.testing.assert_close(logits(copy / fold), logits(trained / fold) / 2)
    assert model_id(str(copy / fold)) != model_id(str(trained / fold))


def test_the_question_is_the_configs(zero_shot_model, tmp_path):
    config = shutil.copytree(zero_shot_model, tmp_path / "copy") / "config.json"
    question = {"hypotheses": ["Yes to {target}.", "No to {target}."], "target": "tolls", "needs_target": False}
    edit_json(config, question=question)
    assert StanceMoETokenizer.from_pretrained(config.parent).prompt(None) == "Yes to tolls. No to tolls."
    edit_json(config, question=question | {"hypotheses": ["Yes."]})
    with pytest.raises(StanceMoEError, match="keep its 2 hypotheses"):
        logits(config.parent)


def test_a_pipeline_may_save_its_tokenizer_again_and_git_may_change_line_endings(copy, trained):
    classify = pipeline("text-classification", model=str(copy))
    classify(TEXTS[:3], padding=True, max_length=20)
    classify.tokenizer.save_pretrained(copy)
    for file in copy.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    torch.testing.assert_close(logits(copy), logits(trained))


def overwrite_some_bytes(file, _):
    data = file.read_bytes()
    file.write_bytes(data[:-500] + bytes(byte ^ 1 for byte in data[-500:-400]) + data[-400:])


DAMAGE = {
    "missing": lambda file, _: file.unlink(),
    "cut": lambda file, _: os.truncate(file, file.stat().st_size // 2),
    "altered": overwrite_some_bytes,
    "another model's": lambda file, other: shutil.copy(other, file),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "file",
    ["trunk.safetensors", "fold-1/fold.safetensors", "fold-1/config.json", "tokenizer.json", "tokenizer_config.json"],
)
def test_a_wrong_file_is_named(file, damage, copy, few_shot_model):
    DAMAGE[damage](copy / file, few_shot_model / file)
    with pytest.raises(StanceMoEError, match=f"lacks {file}|^{file} in .* damaged"):
        StanceMoE.from_pretrained(copy)
    with pytest.raises(StanceMoEError, match="not a StanceMoE" if not (copy / "fold-1/config.json").exists() else None):
        StanceMoE.from_pretrained(copy / "fold-1")


@pytest.mark.parametrize("damage", ["missing", "cut", "altered"])
@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_wrong_file_of_a_single_model_is_named_in_the_pipeline(file, damage, zero_shot_model, tmp_path):
    DAMAGE[damage](shutil.copytree(zero_shot_model, tmp_path / "copy") / file, None)
    with pytest.raises(ValueError, match=f"lacks {file}|{file} in .* damaged"):
        pipeline("text-classification", model=str(tmp_path / "copy"))


def test_folds_that_changed_places_are_refused(copy):
    shutil.copytree(copy / "fold-0", copy / "fold-1", dirs_exist_ok=True)
    with pytest.raises(StanceMoEError, match=r"fold-1/fold\.safetensors .* another model"):
        logits(copy / "fold-1")


def test_too_old_a_transformers_is_told_the_version(trained, tmp_path):
    (listed := tmp_path / "transformers-4.57.0.dist-info").mkdir()
    (listed / "METADATA").write_text("Name: transformers\nVersion: 4.57.0\n")
    script = """
import sys
from transformers import AutoConfig
sys.path.insert(0, sys.argv[1])
AutoConfig.from_pretrained(sys.argv[2], trust_remote_code=True)
"""
    environment = os.environ | {"HF_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script, tmp_path, trained], env=environment, capture_output=True)
    assert b'pip install -U "transformers>=5.20"' in done.stderr.splitlines()[-1]
