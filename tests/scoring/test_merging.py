import json
import shutil

import numpy as np
import pytest
import torch

from stancemoe_hf import Predictor, RunRecord
from stancemoe_hf.scoring import merging
from stancemoe_hf.scoring.torch_model import load_network, run_model
from tests.encoders import TEXTS


def test_merged_folds_run_each_layer_once_with_the_weighted_mean(trained):
    ensemble, apart, calls = load_network(trained), load_network(trained), []
    merging.merge_folds(ensemble)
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
    def agreement(noise):
        ensemble = load_network(trained)
        torch.manual_seed(0)
        for fold in ensemble.folds:
            fold.encoder.load_state_dict(ensemble.folds[0].encoder.state_dict())
        for fold in ensemble.folds:
            for weight in fold.encoder.encoder.layer[2].parameters():
                weight.data += noise * torch.randn_like(weight)
        monkeypatch.setattr(merging, "load_network", lambda _: ensemble)
        return merging.merged_agreement(trained, RunRecord.load(trained))

    assert agreement(0) is None  # too small to be worth it
    monkeypatch.setattr(merging, "MIN_WIDTH", 0)
    assert agreement(1e-4) >= merging.MIN_AGREEMENT > 0.9 > agreement(0.5)


@pytest.mark.parametrize(("agreement", "precision", "merged"), [(1, "auto", 1), (0.98, "auto", 0), (1, "fp32", 0)])
def test_only_a_model_that_passed_is_merged_and_never_in_fp32(trained, tmp_path, agreement, precision, merged):
    file = shutil.copytree(trained, tmp_path / "copy") / "config.json"
    config = json.loads(file.read_text())
    config["training_summary"]["merged_agreement"] = agreement
    file.write_text(json.dumps(config))
    predictor, expected = Predictor(file.parent, precision=precision), load_network(trained)
    if merged:
        merging.merge_folds(expected)
    logits = run_model(expected, expected.tokenizer(TEXTS[:8]))[0]
    np.testing.assert_allclose(predictor(TEXTS[:8]).logits, logits, atol=0.1 if predictor.precision == "bf16" else 1e-5)
    assert predictor.scorer.merged == merged
