"""Training and prediction across two hosts: network namespaces, each with a disk that the other cannot see."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf import Predictor, RunRecord, predict
from tests.encoders import ROOT, TEXTS

ACCELERATE = Path(sys.executable).with_name("accelerate")


@pytest.fixture
def launch(tmp_path):
    """Runs a command on both hosts. Each sees its own of `tmp_path/0` and `tmp_path/1` as its working folder."""
    names = [f"stance{os.getpid()}-{rank}" for rank in range(2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("network namespaces cannot be made here")
    steps = [f"netns add {names[1]}", f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
    for rank, name in enumerate(names):
        (tmp_path / str(rank)).mkdir()
        steps += [
            f"-n {name} {x}" for x in (f"addr add 10.77.0.{rank + 1}/24 dev wire", "link set wire up", "link set lo up")
        ]

    def run(*arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ACCELERATE")}
        environment |= {"GLOO_SOCKET_IFNAME": "wire", "CUDA_VISIBLE_DEVICES": "", "XDG_DATA_HOME": f"{tmp_path}/data"}
        hosts = []
        for rank, name in enumerate(names):
            command = [ACCELERATE, "launch", "--config_file", ROOT / "training/accelerate/multi_node.yaml"]
            command += ["--num_processes", 2, "--machine_rank", rank, "--main_process_ip", "10.77.0.1", *arguments]
            own = f"mount --bind {tmp_path}/{rank} {tmp_path} && cd {tmp_path} && exec {shlex.join(map(str, command))}"
            options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            hosts.append(subprocess.Popen(["ip", "netns", "exec", name, "sh", "-c", own], **options))
        try:
            outputs = [host.communicate(timeout=600)[0] for host in hosts]
        finally:
            for host in hosts:
                host.terminate()
        assert [host.returncode for host in hosts] == [0, 0], "\n".join(outputs)
        return outputs

    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield run
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


# It counts the posts that this host runs through the frozen layers.
COUNTING_TRAIN = """
import sys
from stancemoe_hf import StanceMoEForSequenceClassification as Model
from stancemoe_hf.cli import main
sizes, run_trunk = [], Model.run_trunk
Model.run_trunk = lambda self, **batch: sizes.append(len(batch["input_ids"])) or run_trunk(self, **batch)
code = main(["train", *sys.argv[1:]])
print("Frozen pass:", sum(sizes))
sys.exit(code)
"""


def test_two_hosts_train_one_model_and_label_one_file(launch, posts_file, test_file, tiny_recipe, tmp_path):
    corpus = pd.DataFrame({"text": [f"{TEXTS[n % len(TEXTS)]} {n}" for n in range(2100)]})
    for disk in (tmp_path / "0", tmp_path / "1"):
        shutil.copy(posts_file, disk)
        shutil.copy(test_file, disk)
        corpus.to_csv(disk / "corpus.csv", index=False)
        (disk / "count.py").write_text(COUNTING_TRAIN)
    options = ["--test", "test.csv", "--recipe", tiny_recipe, "--folds", 2, "--epochs", 1, "--output", "model"]
    assert all("Frozen pass: 120\n" in output for output in launch("count.py", "posts.csv", *options))
    assert not (tmp_path / "1/model").exists()
    model, tested = tmp_path / "0/model", pd.read_csv(test_file).text.tolist()
    exact = Predictor(model, precision="fp32")(tested).probabilities
    np.testing.assert_allclose(exact, RunRecord.load(model).test.probabilities, atol=1e-4)

    shutil.copytree(model, tmp_path / "1/model")
    outputs = launch("-m", "stancemoe_hf", "predict", "model", "corpus.csv", "--output", "labelled.csv")
    assert "2 processes" in outputs[0] and not (tmp_path / "1/labelled.csv").exists()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "0/labelled.csv").score, predict(model, corpus).score, atol=1e-5)
