import copy

import pytest
import torch

from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from stancemoe_hf.model import shortcuts
from stancemoe_hf.model.ensemble import StanceMoEEnsemble
from stancemoe_hf.runtime import precision
from stancemoe_hf.runtime.devices import packs_bf16
from tests.encoders import ENCODERS, LABELS, TEXTS

PACKED = packs_bf16(torch.device("cpu"))


def inputs(model):
    return model.tokenizer(["", *TEXTS[:8]], padding=True, return_tensors="pt")


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("name", ENCODERS)
def test_direct_products_give_the_same_logits_and_leave_training_alone(name, encoder_of, monkeypatch):
    calls, product = [], shortcuts.direct_product
    monkeypatch.setattr(shortcuts, "DIRECT_TOKENS", torch.inf)
    monkeypatch.setattr(shortcuts, "direct_product", lambda *given: calls.append(1) or product(*given))
    model = StanceMoE.from_encoder(encoder_of(name), LABELS, max_length=64)
    before, stock = repr(model), model(**inputs(model)).logits
    stock.sum().backward()
    assert model.head.gate.weight.grad.any() and not calls
    with torch.no_grad():
        torch.testing.assert_close(model(**inputs(model)).logits, stock)
    assert len(calls) >= 4 * model.config.text_config.num_hidden_layers
    assert repr(model) == before and not any("forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize("name", ENCODERS)
@torch.no_grad()
def test_rounded_matrices_stay_close_and_leave_a_model_that_shares_them_exact(name, encoder_of):
    model = StanceMoE.from_encoder(encoder_of(name), LABELS, max_length=64)
    exact = model(**inputs(model)).logits
    twin = copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    precision.round_matrices(twin, PACKED)
    with torch.autocast("cpu", torch.bfloat16):
        assert 0 < (twin(**inputs(model)).logits - exact).abs().max() < 0.05 * exact.abs().max()
    assert model(**inputs(model)).logits.equal(exact)


def test_rounded_folds_still_hold_one_trunk(trained):
    model = StanceMoEEnsemble.from_pretrained(trained)
    before = len(list(model.parameters()))
    precision.round_matrices(model, PACKED)
    assert len(list(model.parameters())) == before < sum(len(list(fold.parameters())) for fold in model.folds)
