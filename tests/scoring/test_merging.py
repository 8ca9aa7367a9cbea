import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch

from stancemoe_hf import Predictor, RunRecord, explain
from stancemoe_hf.scoring import int8, merging
from stancemoe_hf.scoring.near_ties import lead
from stancemoe_hf.scoring.torch_model import load_network, run_model
from tests.conftest import on_cpu
from tests.encoders import TEXTS


def with_margin(model, scratch, margin):
    file = shutil.copytree(model, scratch / "copy") / "config.json"
    config = json.loads(file.read_text())
    config["training_summary"]["merging_margin"] = margin
    file.write_text(json.dumps(config))
    return file.parent


def test_merged_folds_run_each_layer_once_with_the_weighted_mean(trained):
    ensemble, apart, calls = merging.merged(load_network(trained)), load_network(trained), []
    shares = np.array(apart.config.fold_weights) / sum(apart.config.fold_weights)
    states = [fold.encoder.state_dict() for fold in apart.folds]
    mean = {name: sum(share * own[name] for share, own in zip(shares, states, strict=True)) for name in states[0]}
    for fold in apart.folds:
        fold.encoder.load_state_dict(mean)
    for layer in {layer for fold in ensemble.folds for layer in fold.encoder.encoder.layer}:
        layer.register_forward_hook(lambda *_: calls.append(1))
    batch = ensemble.tokenizer(TEXTS[:8], padding=True, return_tensors="pt").to(apart.device)
    torch.testing.assert_close(ensemble(**batch).logits, apart(**batch).logits, atol=1e-4, rtol=0)
    assert len(calls) == 3


def test_the_check_tells_folds_that_stay_near_from_folds_that_part(trained, monkeypatch):
    def margin(noise):
        ensemble = load_network(trained)
        torch.manual_seed(0)
        for fold in ensemble.folds:
            fold.encoder.load_state_dict(ensemble.folds[0].encoder.state_dict())
        for fold in ensemble.folds:
            for weight in fold.encoder.encoder.layer[2].parameters():
                weight.data += noise * torch.randn_like(weight)
        monkeypatch.setattr(merging, "load_network", lambda _: ensemble)
        return merging.measure_margin(trained, RunRecord.load(trained))

    assert margin(0) is None  # too small to be worth it
    monkeypatch.setattr(merging, "MIN_WIDTH", 0)
    assert margin(1e-4) < 0.01
    assert margin(0.5) is None


@pytest.mark.parametrize(("passed", "precision"), [(True, "auto"), (False, "auto"), (True, "fp32")])
def test_a_model_that_passed_is_merged_but_for_near_ties_and_never_in_fp32(trained, tmp_path, passed, precision):
    apart = load_network(trained)
    exact, together = (run_model(x, apart.tokenizer(TEXTS[:8]))[0] for x in (apart, merging.merged(apart)))
    margin = float(np.median(lead(together)))
    folder = with_margin(trained, tmp_path, margin if passed else None)
    with patch("stancemoe_hf.scoring.torch_scorer.has_fast_bf16", lambda _: False):
        found = Predictor(folder, precision=precision)(TEXTS[:8]).logits
        explained = explain(folder, TEXTS[:8], words=0, precision=precision)
    expected = np.where(lead(together)[:, None] < margin, exact, together) if passed and precision == "auto" else exact
    assert np.abs(exact - together).max(1).min() > 1e-3
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose([list(x["logits"].values()) for x in explained], expected, atol=1e-4)


@on_cpu
def test_near_ties_of_the_merged_int8_model_get_the_exact_scores(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "MIN_WIDTH", 0)
    monkeypatch.setattr(int8, "MAX_ERROR", 1)
    monkeypatch.setattr(int8, "_speedup", lambda _: 2)
    monkeypatch.setattr(int8, "_verdict_file", lambda *_: tmp_path / "verdict")
    exact = Predictor(trained, precision="fp32")(TEXTS[:40]).logits
    predictor = Predictor(with_margin(trained, tmp_path, float(np.median(lead(exact)))))
    found = predictor(TEXTS[:40]).logits
    rescored = np.abs(found - exact).max(1) < 1e-4
    assert predictor.precision == "int8" and 5 < rescored.sum() < 35
    assert (lead(found[~rescored]) >= predictor.scorer.margin).all()
