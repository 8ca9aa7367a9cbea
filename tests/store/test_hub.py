"""The real Hub client, in processes of its own, against a local server."""

import shutil
import sys

import pytest
from huggingface_hub import ModelCard
from transformers import pipeline

from stancemoe_hf import RunRecord, StanceMoETokenizer
from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from stancemoe_hf.model.card import model_card
from tests.encoders import TEXTS, tokenizer_of
from tests.hub_server import Hub

PUSH = """
import json, sys
from transformers import AutoModelForSequenceClassification, pipeline
from stancemoe_hf import Predictor
from stancemoe_hf.cli import main
folder = sys.argv[1]
model = AutoModelForSequenceClassification.from_pretrained(folder)
model.push_to_hub("lab/model")
pipeline("text-classification", model=folder).push_to_hub("lab/pipeline")
model.push_to_hub("lab/fold")
model.folds[1].push_to_hub("lab/fold")
commands = [["lab/command"], ["lab/open", "--public"], ["lab/open"], ["not a name"]]
codes = [main(["push", folder, *arguments]) for arguments in commands]
codes.append(main(["evaluate", "lab/no-model", "posts.csv"]))
print(json.dumps([codes, Predictor("lab/command")(["Save the ferry"]).probabilities.max()]))
"""
LOAD = """
import json, sys
sys.modules["stancemoe_hf"] = None
from transformers import pipeline
loaded = [pipeline("text-classification", model=f"lab/{name}", trust_remote_code=True) for name in sys.argv[1:]]
loaded[0].push_to_hub("lab/again")
loaded.append(pipeline("text-classification", model="lab/again", trust_remote_code=True))
print(json.dumps([classify("Save the ferry") for classify in loaded]))
"""
REPOS = ["model", "pipeline", "command"]


@pytest.fixture(scope="module")
def hub(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("push") / "model")
    for private in ("notes.csv", "analysis.py", "fold-0/training_args.bin", "fold-0/._fold.safetensors"):
        (folder / private).write_text(TEXTS[0])
    with Hub() as server:
        server.files["lab/fold"] = {"backup/model.safetensors": b"mine"}
        server.files["lab/no-model"] = {"README.md": b"Soon."}
        server.codes, server.score = server.run(PUSH, folder.with_name("home"), folder)
        yield server


def test_each_way_of_pushing_loads_without_the_package(hub, trained, tmp_path):
    whole, fold = (
        pipeline("text-classification", model=str(x))("Save the ferry") for x in (trained, trained / "fold-1")
    )
    answers = hub.run(LOAD, tmp_path, *REPOS, "fold")
    assert answers == [[pytest.approx(x[0], abs=1e-6)] for x in (whole, whole, whole, fold, whole)]
    assert hub.score == pytest.approx(whole[0]["score"], abs=0.02)


@pytest.mark.parametrize("repo", REPOS)
def test_nothing_private_goes_up(repo, hub, trained, tmp_path_factory):
    files = hub.files[f"lab/{repo}"]
    assert {name.rpartition(".")[2] for name in files} == {"json", "py", "safetensors", "md"}
    assert not any(name.startswith("run/") for name in files)
    everything = b"".join(files.values())
    for secret in (*(text for text in TEXTS if len(text) > 20), str(tmp_path_factory.getbasetemp()), sys.prefix):
        assert secret.encode() not in everything


@pytest.mark.parametrize("repo", REPOS)
def test_the_card_has_usage_scores_and_limits(repo, hub, trained):
    card = ModelCard(hub.files[f"lab/{repo}"]["README.md"].decode())
    f1 = RunRecord.load(trained).metrics["test"]["f1"]
    results = {(x.dataset_split, x.metric_type): x.metric_value for x in card.data.eval_results}
    assert results["test", "f1"] == pytest.approx(f1, abs=1e-4)
    assert card.data.pipeline_tag == "text-classification"
    for part in (f'model="lab/{repo}"', f"{f1:.1%}", "individuals"):
        assert part in card.text


def test_a_repo_without_a_model_is_refused(hub):
    assert hub.codes[4] == 1


def test_repos_are_private_unless_asked_and_a_public_one_is_not_written_by_accident(hub):
    assert hub.codes[:4] == [0, 0, 1, 1]
    assert [repo for repo, private in hub.private.items() if not private] == ["lab/open"]


def test_a_push_removes_the_earlier_models_files(hub):
    assert {"model.safetensors", "backup/model.safetensors"} <= set(hub.files["lab/fold"])
    assert not any(name.startswith("fold-") for name in hub.files["lab/fold"])


def test_users_text_stays_text_in_the_card(encoder):
    tokenizer = StanceMoETokenizer.wrap(tokenizer_of("wordpiece"), 64, target="![x](y)\n# {name}")
    text = model_card(StanceMoE.from_encoder(encoder, ["<b>a|b", "*c*"]).config, tokenizer)
    assert r"\<b\>a\|b, \*c\*. The target is \!\[x\](y) \# {name}." in text
