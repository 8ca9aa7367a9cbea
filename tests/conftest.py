"""Tiny encoders, small tables and models trained on them. No test reaches the network."""

import atexit
import csv
import gc
import os
import tempfile
from functools import cache

import pytest

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

# What the product keeps outside the folders that it is given.
os.environ |= {"HF_ASSETS_CACHE": (PRIVATE := tempfile.TemporaryDirectory()).name, "XDG_DATA_HOME": PRIVATE.name}
os.environ.setdefault("ACCELERATE_USE_CPU", "1")  # set it to 0 to test on a GPU

from stancemoe_hf import train, zero_shot
from stancemoe_hf.runtime.devices import uses_cpu
from tests.encoders import LABELS, ROWS, save_encoder

gc.freeze()  # training collects garbage between folds, and need not search the libraries each time
atexit.register(gc.unfreeze)  # or Triton lists them as leaks

on_cpu = pytest.mark.skipif(not uses_cpu(), reason="only a CPU takes this route by default")

TINY_RECIPE = """\
base: paper
encoder: {encoder}
folds: 3
epochs: 3
max_length: 48
learning_rate: 1e-3
probe_first: true
label_smoothing: 0.1
frozen_share: 0.34
target_template: "about {{target}}"
"""


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="session")
def encoder_of(tmp_path_factory):
    return cache(lambda name: save_encoder(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def encoder(encoder_of):
    return encoder_of("bert")


@pytest.fixture(scope="session")
def entailment_encoder(tmp_path_factory):
    return save_encoder("deberta-v3", tmp_path_factory.mktemp("entailment"), entailment=True)


@pytest.fixture(scope="session")
def zero_shot_model(entailment_encoder, tmp_path_factory):
    """Untrained, with the labels of the demo's posts and two hypotheses."""
    folder = tmp_path_factory.mktemp("zero-shot") / "model"
    return zero_shot(folder, labels=LABELS, encoder=entailment_encoder, max_length=48, neutral_threshold=0)


@pytest.fixture(scope="session")
def few_shot_model(posts_file, test_file, entailment_encoder, tmp_path_factory):
    """The default recipe on few rows: two hypotheses, every layer frozen, and classifiers fitted by regression."""
    folder = tmp_path_factory.mktemp("few-shot") / "model"
    train(posts_file, folder, test=test_file, encoder=entailment_encoder, max_length=48, neutral_threshold=0)
    return folder


@pytest.fixture(scope="session")
def tiny_recipe(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    path.write_text(TINY_RECIPE.format(encoder=encoder))
    return path


@pytest.fixture(scope="session")
def posts_file(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("data") / "posts.csv", ROWS[:180])


@pytest.fixture(scope="session")
def test_file(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("data") / "test.csv", ROWS[180:])


@pytest.fixture(scope="session")
def targets_file(tmp_path_factory):
    """Each post twice, with the stance that it takes on the bridge and on the ferry."""
    rows = [
        {"text": row["text"], "target": side, "label": "none" if row["label"] == "Neutral" else stance}
        for row in ROWS[:90]
        for side in ("bridge", "ferry")
        for stance in ["favor" if side in row["label"].lower() else "against"]
    ]
    return write_csv(tmp_path_factory.mktemp("data") / "targets.csv", rows)


@pytest.fixture(scope="session")
def trained(posts_file, test_file, tiny_recipe, tmp_path_factory):
    """A model folder. Copy it before you change it."""
    folder = tmp_path_factory.mktemp("trained") / "my-model"
    train(posts_file, folder, test=test_file, recipe=tiny_recipe)
    return folder


@pytest.fixture(scope="session")
def trained_with_targets(targets_file, tiny_recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "targets-model"
    train(targets_file, folder, recipe=tiny_recipe, folds=2)
    return folder
