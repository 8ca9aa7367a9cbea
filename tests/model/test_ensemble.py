import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments, pipeline

from stancemoe_hf import RunRecord, StanceMoEEnsemble, StanceMoEForSequenceClassification
from stancemoe_hf.runtime.devices import uses_cpu
from tests.encoders import LABELS, TEXTS

AWKWARD = ["", "ferry", "😀", "word " * 5000, "\ud83d", "[SEP] [CLS]"]


def scores(classify, texts, **options):
    answers = classify(texts, top_k=None, **options)
    return np.array(
        [[next(x["score"] for x in answer if x["label"] == label) for label in LABELS] for answer in answers]
    )


def nearly(answers):
    """A matrix product's last digit depends on where its weights lie in memory."""
    return [pytest.approx(answer, abs=1e-6) for answer in answers]


@pytest.fixture(scope="module")
def classify(trained):
    return pipeline("text-classification", model=str(trained))


def test_the_pipeline_reproduces_the_recorded_test_scores(classify, trained):
    test = RunRecord.load(trained).test
    np.testing.assert_allclose(scores(classify, test.posts.texts), test.probabilities, atol=1e-5)


def test_it_is_the_f1_weighted_average_of_folds_that_load_alone(classify, trained):
    batch = classify.tokenizer(TEXTS[:9], padding=True, return_tensors="pt")
    folds = [AutoModelForSequenceClassification.from_pretrained(trained / f"fold-{k}") for k in range(3)]
    f1 = np.array([fold["f1"] for fold in json.loads((trained / "run/metrics.json").read_text())["folds"]])
    assert len(set(f1)) == 3
    expected = sum(weight * fold(**batch).logits for weight, fold in zip(f1 / f1.sum(), folds, strict=True))
    torch.testing.assert_close(classify.model(**batch.to(classify.device)).logits.cpu(), expected)


def test_the_trunk_is_stored_held_and_run_once(classify, trained):
    assert list(trained.rglob("trunk.safetensors")) == [trained / "trunk.safetensors"]
    layers = [fold.encoder.encoder.layer for fold in classify.model.folds]
    assert len({own[0].output.dense.weight.data_ptr() for own in layers}) == 1
    calls = []
    hooks = [own[n].register_forward_hook(lambda *_, n=n: calls.append(n)) for own in layers for n in (0, 1)]
    classify("ferry")
    for hook in hooks:
        hook.remove()
    assert calls == [0, 1, 1, 1]


def test_awkward_posts_score_the_same_in_any_batch(classify):
    alone = scores(classify, AWKWARD)
    np.testing.assert_allclose(alone.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(scores(classify, AWKWARD, batch_size=4), alone, atol=1e-5)


def test_eight_threads_get_the_answers_of_one(classify):
    texts = [*TEXTS[:40], *AWKWARD]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(classify, texts)) == list(map(classify, texts))


def test_targets_in_the_pipeline(trained_with_targets):
    classify = pipeline("text-classification", model=str(trained_with_targets))
    long = "Save the ferry. " * 2000
    assert classify({"text": long, "text_pair": "ferry"}) != classify({"text": long, "text_pair": "bridge"})
    with pytest.raises(ValueError, match="needs a target"):
        classify("Save the ferry")


WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["stancemoe_hf"] = None
from transformers import TextClassificationPipeline, pipeline
before = dict(vars(TextClassificationPipeline))
def load(name, **options): return pipeline("text-classification", model=name, trust_remote_code=True, **options)
folder, again, *others = sys.argv[1:]
texts = json.load(sys.stdin)
load(folder + "/fold-1").save_pretrained(again + "/alone")
load(folder).save_pretrained(again + "/whole")
models = [load(x) for x in (folder, again + "/whole", folder + "/fold-1", again + "/whole/fold-1", again + "/alone")]
models += [load(folder, model_kwargs={"subfolder": "fold-1"}), *map(load, others)]
assert before == dict(vars(TextClassificationPipeline))
print(json.dumps([model(texts) for model in models]))
"""


def test_moved_folders_load_where_the_package_is_absent(trained, few_shot_model, zero_shot_model, tmp_path):
    moved = shutil.copytree(trained, tmp_path / "moved here.v2", ignore=shutil.ignore_patterns("run"))
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_PACKAGE, moved, tmp_path / "again", few_shot_model, zero_shot_model],
        input=json.dumps(AWKWARD),
        env=os.environ | {"HF_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    whole, fold, *others = (
        nearly(pipeline("text-classification", model=str(folder))(AWKWARD))
        for folder in (trained, trained / "fold-1", few_shot_model, zero_shot_model)
    )
    assert json.loads(done.stdout) == [whole, whole, fold, fold, fold, fold, *others]
    assert "not supported" not in done.stderr


def test_saving_over_its_own_folder_loses_nothing(classify, trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    model = StanceMoEForSequenceClassification.from_pretrained(copy)
    assert isinstance(model, StanceMoEEnsemble)
    model.save_pretrained(copy)
    assert pipeline("text-classification", model=str(copy))(TEXTS[:5]) == nearly(classify(TEXTS[:5]))
    assert {file.stat().st_mode for file in copy.rglob("*.safetensors")} == {(copy / "config.json").stat().st_mode}


def test_loading_options_reach_the_folds(trained):
    model = AutoModelForSequenceClassification.from_pretrained(
        trained, dtype=torch.bfloat16, attn_implementation="eager"
    )
    assert {(fold.dtype, fold.encoder.config._attn_implementation) for fold in model.folds} == {
        (torch.bfloat16, "eager")
    }
    assert model(**model.tokenizer("ferry", return_tensors="pt")).logits.isfinite().all()


def test_an_ensemble_predicts_in_a_stock_trainer(classify, tmp_path):
    rows = [dict(classify.tokenizer(text), labels=0) for text in TEXTS[:4]]
    arguments = TrainingArguments(tmp_path, use_cpu=uses_cpu(), disable_tqdm=True)
    logits = Trainer(classify.model, arguments, processing_class=classify.tokenizer).predict(rows).predictions
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), scores(classify, TEXTS[:4]), atol=1e-5)
