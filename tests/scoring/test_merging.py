import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch

from stancemoe_hf import Predictor, RunRecord, explain
from stancemoe_hf.scoring import merging
from stancemoe_hf.scoring.near_ties import lead
from stancemoe_hf.scoring.torch_model import load_network, run_model
from tests.encoders import TEXTS


def test_merged_folds_run_each_layer_once_with_the_weighted_mean(trained):
    ensemble, apart, calls = merging.merged(load_network(trained)), load_network(trained), []
    shares = np.array(apart.config.fold_weights) / sum(apart.config.fold_weights)
    states = [fold.encoder.state_dict() for fold in apart.folds]
    mean = {name: sum(share * own[name] for share, own in zip(shares, states, strict=True)) for name in states[0]}
    for fold in apart.folds:
        fold.encoder.load_state_dict(mean)
    for layer in {layer for fold in ensemble.folds for layer in fold.encoder.encoder.layer}:
        layer.register_forward_hook(lambda *_: calls.append(1))
    batch = ensemble.tokenizer(TEXTS[:8], padding=True, return_tensors="pt")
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
    file = shutil.copytree(trained, tmp_path / "copy") / "config.json"
    config = json.loads(file.read_text())
    config["training_summary"]["merging_margin"] = margin if passed else None
    file.write_text(json.dumps(config))
    with patch("stancemoe_hf.scoring.torch_scorer.has_fast_bf16", lambda _: False):
        found = Predictor(file.parent, precision=precision)(TEXTS[:8]).logits
    expected = np.where(lead(together)[:, None] < margin, exact, together) if passed and precision == "auto" else exact
    assert np.abs(exact - together).max(1).min() > 1e-3
    np.testing.assert_allclose(found, expected, atol=1e-4)
    explained = explain(file.parent, TEXTS[:8], words=0, precision=precision)
    np.testing.assert_allclose([list(x["logits"].values()) for x in explained], expected, atol=1e-4)
