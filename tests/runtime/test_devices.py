import os

import pytest
import torch

from stancemoe_hf.runtime import devices, processes


@pytest.mark.skipif(os.name == "nt", reason="the tool is a shell script")
@pytest.mark.parametrize(
    ("listed", "variables", "warned"),
    [
        ("GPU 0: NVIDIA RTX 4060", {}, True),
        ("No devices were found", {}, False),
        ("GPU 0: NVIDIA RTX 4060", {"ACCELERATE_USE_CPU": "1"}, False),
        ("GPU 0: NVIDIA RTX 4060", {"CUDA_VISIBLE_DEVICES": ""}, False),
    ],
)
def test_an_nvidia_gpu_that_torch_cannot_use_is_noticed(listed, variables, warned, tmp_path, monkeypatch, caplog):
    (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listed}'\n")
    tool.chmod(0o755)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ACCELERATE", "CUDA"))}
    monkeypatch.setattr(os, "environ", kept | variables | {"PATH": str(tmp_path)})
    monkeypatch.setattr(processes, "_state", lambda: None)
    with caplog.at_level("INFO"):
        processes.announce("int8")
    assert "Running on the CPU (1 thread) in int8." in caplog.text
    assert ("cannot use" in caplog.text) == warned


@pytest.mark.parametrize(("world", "on_cpu"), [("1", False), ("2", True)])
def test_several_processes_on_a_mac_use_the_cpu(world, on_cpu, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "0")
    monkeypatch.setenv("WORLD_SIZE", world)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.uses_cpu() == on_cpu
