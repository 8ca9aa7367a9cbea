import pytest
import torch

from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from stancemoe_hf.runtime import quantization
from stancemoe_hf.runtime.quantization import Int8Linear, TokenQuantizer
from stancemoe_hf.scoring import int8
from tests.encoders import ENCODERS, LABELS, TEXTS

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def rounded_layers(model):
    return {module for module in model.modules() if isinstance(module, Int8Linear)}


@pytest.fixture
def model(encoder_of, monkeypatch, tmp_path):
    """Small as it is, it counts as wide enough, on a machine where int8 is faster."""
    monkeypatch.setattr(int8, "MIN_WIDTH", 0)
    monkeypatch.setattr(int8, "_speedup", lambda width: 2)
    monkeypatch.setattr(int8.constants, "HF_ASSETS_CACHE", tmp_path)
    return StanceMoE.from_encoder(encoder_of("deberta-v3"), LABELS, max_length=64, frozen_share=0.67)


@torch.no_grad()
def test_a_huge_channel_and_a_huge_token_leave_the_other_values_their_precision():
    torch.manual_seed(0)
    linear, values = torch.nn.Linear(256, 64), torch.randn(2, 40, 256)
    values[..., 7] *= 500
    linear.weight[:, 7] /= 500
    values[1, 0] *= 1000
    error = Int8Linear(linear, TokenQuantizer(values[:1]))(values) - linear(values)
    assert 0 < (error.norm(dim=2) / linear(values).norm(dim=2)).max() < 0.03


@pytest.mark.parametrize("name", ENCODERS)
@torch.no_grad()
def test_the_twin_is_close_and_leaves_its_model_exact(name, encoder_of):
    model = StanceMoE.from_encoder(encoder_of(name), LABELS, max_length=64)
    batch = model.tokenizer(["", *TEXTS[:8]], padding=True, return_tensors="pt")
    exact = model(**batch).logits
    twin = int8.int8_twin(model)
    assert 0 < (twin(**batch).logits - exact).abs().max() < 0.02 * exact.abs().max()
    assert model(**batch).logits.equal(exact) and not rounded_layers(model)
    assert set(twin.parameters()) < set(model.parameters())


@torch.no_grad()
def test_positions_are_projected_as_deberta_does_it(model, monkeypatch):
    for name, parameter in model.named_parameters():
        if "query_proj" in name or "key_proj" in name:
            parameter.normal_(generator=torch.Generator().manual_seed(len(name)))
    monkeypatch.setattr(quantization, "Int8Linear", lambda linear, quantizer: linear)
    twin = int8.int8_twin(model)
    assert sum(isinstance(module, quantization.ProjectedPositions) for module in twin.modules()) == 6
    for post in ("No.", " ".join(TEXTS[:5])):
        batch = model.tokenizer([post], return_tensors="pt")
        torch.testing.assert_close(twin(**batch).logits, model(**batch).logits)


def test_query_key_and_value_share_one_rounding_and_folds_one_trunk(trained):
    ensemble = StanceMoE.from_pretrained(trained)
    layers = rounded_layers(int8.int8_twin(ensemble))
    assert len(layers) == 6 * (1 + 2 * sum(map(bool, ensemble.config.fold_weights)))
    assert len({layer.quantizer for layer in layers}) <= 4 * len(layers) // 6


def test_only_the_trunk_is_rounded_for_the_frozen_pass(model):
    assert len(rounded_layers(int8.checked_int8_twin(model, trunk_only=True))) == 6 * 2


@pytest.mark.parametrize("speedup", [0.9, 2])
def test_the_first_verdict_stands(speedup, model, monkeypatch):
    monkeypatch.setattr(int8, "_speedup", lambda width: speedup)
    assert bool(int8.checked_int8_twin(model)) == (speedup > 1)
    monkeypatch.setattr(int8, "_speedup", lambda width: 2.9 - speedup)
    assert bool(int8.checked_int8_twin(model)) == (speedup > 1)


def test_int8_gives_way_where_it_is_wrong(model, monkeypatch):
    monkeypatch.setattr(quantization, "WEIGHT_LIMIT", 1e6)  # the weights overflow
    for layer in model.encoder.encoder.layer:
        layer.output.dense.weight.data *= 300
    assert int8.checked_int8_twin(model, trunk_only=True) is None


def test_int8_gives_way_where_torch_lacks_it(model, monkeypatch):
    monkeypatch.setattr(torch.ops, "onednn", object())
    assert int8.checked_int8_twin(model) is None


def test_a_narrow_encoder_stays_in_float32(encoder):
    assert int8.checked_int8_twin(StanceMoE.from_encoder(encoder, LABELS)) is None
