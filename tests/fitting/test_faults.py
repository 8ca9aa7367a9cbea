"""Kills, damage, full disks and second runs, with real processes where the process is the point."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from stancemoe_hf import Predictor, RunRecord, StanceMoEError, train
from stancemoe_hf.cli import main
from tests.encoders import ROOT

ACCELERATE = Path(sys.executable).with_name("accelerate")


@pytest.fixture
def arguments(posts_file, test_file, tiny_recipe):
    """Those of the `trained` model, less the output folder."""
    return [*map(str, (posts_file, "--test", test_file, "--recipe", tiny_recipe)), "--output"]


def weights(model):
    return json.loads((model / "config.json").read_text())["checksums"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_a_killed_run_keeps_its_folds_and_ends_with_the_same_model(arguments, trained, tmp_path, capsys):
    model = tmp_path / "model"
    with subprocess.Popen([sys.executable, ROOT / "train.py", *arguments, model], stderr=subprocess.DEVNULL) as run:
        try:
            while not (model / "run/fold-0.json").exists():
                assert run.poll() is None
                time.sleep(0.005)
            run.send_signal(19)  # SIGSTOP, so that it cannot finish while the second run is tried
            assert main(["train", *arguments, str(model)]) == 1
            assert "Another run is writing" in capsys.readouterr().err
        finally:
            run.kill()
    with pytest.raises(StanceMoEError, match="has not finished"):
        Predictor(model)
    kept = (model / "fold-0/fold.safetensors").stat().st_mtime_ns
    (model / ".fold-1.unfinished").mkdir(exist_ok=True)
    (model / ".fold-1.unfinished/model.safetensors").write_text("half")
    assert main(["train", *arguments, str(model)]) == 0
    assert weights(model) == weights(trained)
    assert (model / "fold-0/fold.safetensors").stat().st_mtime_ns == kept
    assert {path.relative_to(model) for path in contents(model)} == {x.relative_to(trained) for x in contents(trained)}


@pytest.mark.parametrize("file", ["fold-1/fold.safetensors", "fold-2/config.json", "run/fold-0.json", "config.json"])
def test_a_half_written_file_is_made_again(file, arguments, trained, tmp_path):
    model = shutil.copytree(trained, tmp_path / "model")
    os.truncate(model / file, 100)
    assert main(["train", *arguments, str(model)]) == 0
    assert weights(model) == weights(trained)


@pytest.mark.parametrize(("change", "message"), [({"epochs": 1}, "epochs 3, not 1"), ({"test": None}, "other data")])
def test_another_run_in_the_same_folder_is_refused(change, message, trained, posts_file, test_file, tiny_recipe):
    before = contents(trained)
    with pytest.raises(StanceMoEError, match=message):
        train(posts_file, trained, **{"test": test_file, "recipe": tiny_recipe} | change)
    assert contents(trained) == before


@pytest.mark.parametrize("name", ["thesis.docx", "run/results.txt", "run/settings.json"])
def test_a_folder_that_holds_something_else_is_refused(name, posts_file, tiny_recipe, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(StanceMoEError, match="something else"):
        train(posts_file, tmp_path, recipe=tiny_recipe)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_disk_that_fills_up_is_named_and_the_run_resumes(arguments, trained, tmp_path, capsys, monkeypatch):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1000k", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        command = ["train", *arguments, str(tmp_path / "model")]
        assert main(command) == 1
        assert "Make room" in capsys.readouterr().err
        with monkeypatch.context() as patch:  # as if another program took the room after the check
            patch.setattr("stancemoe_hf.tasks.run.check_disk", lambda *_: None)
            assert main(command) == 1
        assert "disk is full" in capsys.readouterr().err
        subprocess.run(["mount", "-o", "remount,size=20m", tmp_path], check=True)
        assert main(command) == 0
        assert "Keeping 1 finished" in capsys.readouterr().err
        assert weights(tmp_path / "model") == weights(trained)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_two_processes_train_one_model(arguments, trained, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [ACCELERATE, "launch", "--config_file", ROOT / "training/accelerate/cpu_processes.yaml"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ACCELERATE")}
    done = subprocess.run(
        [*launch, "--main_process_port", str(port), ROOT / "train.py", *arguments, tmp_path / "model"],
        env=environment | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is in") == 1
    record = RunRecord.load(tmp_path / "model")
    assert weights(tmp_path / "model") != weights(trained)  # each process drew its own dropout
    rows = record.data.split(1)[1]
    again = Predictor(tmp_path / "model/fold-1", precision="fp32")(record.data.posts.take(rows).texts)
    assert np.corrcoef(again.logits.ravel(), record.logits[rows].ravel())[0, 1] > 0.99


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core")
def test_plain_accelerate_launch_gets_every_core(tmp_path):
    script = "import torch, psutil\nfrom stancemoe_hf.runtime.machine import claim_cores\nclaim_cores()\n"
    (tmp_path / "threads.py").write_text(script + "print(torch.get_num_threads() > 1 or psutil.cpu_count(False) == 1)")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP", "ACCELERATE"))}
    done = subprocess.run(
        [ACCELERATE, "launch", tmp_path / "threads.py"], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "True\n", done.stderr


def test_a_run_stopped_before_its_first_fold_leaves_the_folder_free(posts_file, tiny_recipe, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("stancemoe_hf.tasks.run.build_model", lambda *_: sys.exit())
        train(posts_file, tmp_path, recipe=tiny_recipe)
    assert train(posts_file, tmp_path, recipe=tiny_recipe, target="ferry", folds=2, epochs=1).settings["target"]


def test_a_run_is_not_continued_on_an_encoder_that_has_changed(posts_file, tiny_recipe, encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    weights = shutil.copytree(encoder, tmp_path / "encoder") / "model.safetensors"
    options = {"recipe": tiny_recipe, "encoder": "~/encoder", "folds": 2, "epochs": 1}
    train(posts_file, "~/model", **options)
    assert Predictor("~/model").name == str(tmp_path / "model")
    weights.write_bytes(weights.read_bytes()[:-4] + b"abcd")
    with pytest.raises(StanceMoEError, match="encoder_weights"):
        train(posts_file, "~/model", **options)


def test_nor_on_one_that_has_changed_on_the_hub(posts_file, tiny_recipe, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repo, options = tmp_path / "models--lab--encoder", {"recipe": tiny_recipe, "encoder": "lab/encoder", "epochs": 1}
    first, second = (shutil.copytree(encoder, repo / "snapshots" / (digit * 40)) for digit in "12")
    tensors = load_file(first / "model.safetensors")
    save_file({name: value + 0.01 for name, value in tensors.items()}, second / "model.safetensors", {"format": "pt"})
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(first.name)
    train(posts_file, tmp_path / "model", **options)
    (tmp_path / "model/run/fold-2.json").unlink()
    (repo / "refs/main").write_text(second.name)
    before = contents(tmp_path / "model")
    with pytest.raises(StanceMoEError, match="encoder has changed"):
        train(posts_file, tmp_path / "model", **options)
    assert contents(tmp_path / "model") == before


def test_repeating_a_finished_run_keeps_edits_to_its_config(arguments, trained, tmp_path):
    config = shutil.copytree(trained, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"logit_temperature": 7.0}))
    assert main(["train", *arguments, str(config.parent)]) == 0
    assert json.loads(config.read_text())["logit_temperature"] == 7
