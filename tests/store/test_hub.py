"""The real Hub client, in processes of its own, against a local server."""

import json
import shutil
import sys

import pytest
from huggingface_hub import ModelCard
from transformers import pipeline

from stancemoe_hf import RunRecord
from stancemoe_hf.store.locating import model_id
from tests.encoders import ROOT, TEXTS
from tests.hub_server import Hub

COMPACT = ROOT / "tests/fixtures/format-1-compact"
PUSH = """
import json, sys
from transformers import AutoModelForSequenceClassification, TextClassificationPipeline, pipeline
from stancemoe_hf import Predictor, StanceMoEError, push
from stancemoe_hf.cli import main
from stancemoe_hf.store.locating import model_id
folder, compact, old, cut = sys.argv[1:]
assert "push_to_hub" not in vars(TextClassificationPipeline)
load = AutoModelForSequenceClassification.from_pretrained
ROUTES = {
    "model": lambda source, repo: load(source).push_to_hub(repo),
    "pipeline": lambda source, repo: pipeline("text-classification", model=source).push_to_hub(repo),
    "command": push,
}
refusals = {}
for route, send in ROUTES.items():
    for source, repo in [(folder, ""), (compact, "-compact"), (folder, "-own"), (folder, "-public"), (folder, "-bert")]:
        try:
            send(source, f"lab/{route}{repo}")
        except StanceMoEError as error:
            refusals[route + repo] = str(error)
model = load(folder)
model.push_to_hub("lab/fold")
model.folds[1].push_to_hub("lab/fold")
model.push_to_hub("lab/idiom")
model.tokenizer.push_to_hub("lab/idiom")
load("lab/command-compact").push_to_hub("lab/copied")
push(old, "lab/old")
push(old, "lab/renewed")
model.push_to_hub("lab/renewed")
changed = load("lab/command-compact")
changed.head.classifier.bias.data += 1
push(compact, "lab/changed")
changed.push_to_hub("lab/changed")
commands = [[folder, "lab/open", "--public"], [folder, "lab/open"], [folder, "not a name"], [cut, "lab/cut"]]
codes = [main(["push", *arguments]) for arguments in commands]
codes.append(main(["evaluate", "lab/no-model", "posts.csv"]))
ids = [model_id(f"lab/{repo}") for repo in (*ROUTES, "idiom")]
print(json.dumps([codes, refusals, ids, Predictor("lab/command")(["Save the ferry"]).probabilities.max()]))
"""
LOAD = """
import json, pytest, sys
sys.modules["stancemoe_hf"] = None
from transformers import pipeline
def load(name, **options): return pipeline("text-classification", f"lab/{name}", trust_remote_code=True, **options)
loaded = list(map(load, sys.argv[1:]))
loaded[0].push_to_hub("lab/again")
loaded[0].model.push_to_hub("lab/plain")
with pytest.raises(ValueError, match="is public"):
    loaded[0].push_to_hub("lab/pipeline-public")
loaded += [load("again"), load("plain"), load("command", model_kwargs={"subfolder": "fold-1"})]
print(json.dumps([classify("Save the ferry") for classify in loaded]))
"""
REPOS = ["model", "pipeline", "command"]
OWN_FILES = {"README.md": b"---\nlicense: cc-by-4.0\n---\nOur study.", "LICENSE": b"Ours", "mine.safetensors": b"1"}


@pytest.fixture(scope="module")
def hub(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("push") / "model")
    for private in ("notes.csv", "analysis.py", "fold-0/training_args.bin", "fold-0/._fold.safetensors", "fold-0/x.py"):
        (folder / private).write_text(TEXTS[0])
    cut = shutil.copytree(COMPACT, folder.with_name("cut"))
    (cut / "onnx/model.onnx").write_bytes(b"")
    with Hub() as server:
        server.files["lab/fold"] = {"backup/model.safetensors": b"mine"}
        server.files["lab/no-model"] = {"README.md": b"Soon."}
        for route in REPOS:
            server.files |= {f"lab/{route}-own": dict(OWN_FILES), f"lab/{route}-public": {}}
            server.files[f"lab/{route}-bert"] = {"config.json": b'{"model_type": "bert"}'}
            server.private[f"lab/{route}-public"] = False
        sources = (folder, COMPACT, COMPACT.with_name("format-1-ensemble"), cut)
        server.codes, server.refusals, server.ids, server.score = server.run(PUSH, folder.with_name("home"), *sources)
        yield server


def test_each_way_of_pushing_loads_without_the_package(hub, trained, tmp_path):
    folders = (trained, trained / "fold-1", COMPACT.with_name("format-1-ensemble"))
    whole, fold, old = (pipeline("text-classification", model=str(x))("Save the ferry") for x in folders)
    answers = hub.run(LOAD, tmp_path, "command", "idiom", "renewed", "fold", "old")
    assert answers == [[pytest.approx(x[0], abs=1e-6)] for x in (whole, whole, whole, fold, old, whole, whole, fold)]
    assert hub.private["lab/plain"] and hub.private["lab/again"]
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


def test_the_three_routes_upload_the_same_model(hub, trained):
    held = [{name: x for name, x in hub.files[f"lab/{repo}"].items() if name != "README.md"} for repo in REPOS]
    assert held[0] == held[1] == held[2]
    assert set(hub.ids) == {model_id(str(trained))}


def test_repos_are_private_unless_asked(hub):
    assert hub.codes[:3] == [0, 1, 1]
    assert [repo for repo, private in hub.private.items() if not private and "public" not in repo] == ["lab/open"]


@pytest.mark.parametrize("route", REPOS)
def test_a_public_repo_and_another_model_are_left_alone(route, hub):
    assert "is public" in hub.refusals[f"{route}-public"]
    assert "another kind of model" in hub.refusals[f"{route}-bert"]
    assert not hub.files[f"lab/{route}-public"]
    assert list(hub.files[f"lab/{route}-bert"]) == ["config.json"]


@pytest.mark.parametrize("route", REPOS)
def test_the_repos_own_files_stay(route, hub):
    files = hub.files[f"lab/{route}-own"]
    assert files.items() >= OWN_FILES.items()
    assert b"StanceMoE" in files["model_card.md"]


@pytest.mark.parametrize("repo", [*(f"{route}-compact" for route in REPOS), "copied"])
def test_the_graphs_go_up(repo, hub):
    graphs = {f"onnx/{file.name}": file.read_bytes() for file in (COMPACT / "onnx").iterdir()}
    assert hub.files[f"lab/{repo}"].items() >= graphs.items()


def test_graphs_of_other_weights_and_cut_files_do_not(hub):
    assert json.loads(hub.files["lab/changed"]["config.json"])["format_version"] == 2
    assert not any(name.startswith("onnx") for name in hub.files["lab/changed"])
    assert hub.codes[3] == 1
    assert "lab/cut" not in hub.files


def test_a_push_removes_the_earlier_models_files(hub):
    assert {"model.safetensors", "backup/model.safetensors"} <= set(hub.files["lab/fold"])
    assert not any(name.startswith(("fold-", "trunk.safe")) for name in hub.files["lab/fold"])
    renewed, fresh = ({x for x in hub.files[repo] if "/" in x} for repo in ("lab/renewed", "lab/command"))
    assert renewed == fresh


def test_the_installed_command_pushes_an_ensemble(hub, trained, tmp_path):
    script = "import sys, stancemoe_command; print(stancemoe_command.main(['push', sys.argv[1], 'lab/by-command']))"
    assert hub.run(script, tmp_path, str(trained)) == 0
    assert "trunk.safetensors" in hub.files["lab/by-command"]
