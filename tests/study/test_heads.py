import pytest
import torch

from stancemoe_hf import StanceMoEError, StanceMoEForSequenceClassification
from stancemoe_hf.fitting.recipe import load_recipe
from stancemoe_hf.study.heads import with_head
from stancemoe_hf.study.methods import all_methods, choose_methods
from tests.encoders import LABELS

RECIPE = load_recipe("paper")
METHODS = all_methods(RECIPE)
POSTS = ["Yes", "He claims the bridge is cheap, but the ferry is better for the town."]


@pytest.fixture(scope="module")
def model(encoder):
    return StanceMoEForSequenceClassification.from_encoder(encoder, LABELS)


def logits(model, posts):
    return model(**model.tokenizer(posts, padding=True, return_tensors="pt")).logits


@pytest.mark.parametrize("name", ["encoder", "encoder-mean", "stacked", "fusion", "without-max"])
def test_a_head_ignores_padding_and_uses_all_its_weights(name, model):
    variant = with_head(model, METHODS[name], 0)
    together = logits(variant, POSTS)
    torch.testing.assert_close(together[:1], logits(variant, POSTS[:1]))
    assert all(x.any() for x in torch.autograd.grad(together.square().sum(), list(variant.head.parameters())))


def test_fusion_is_stancemoe_with_a_uniform_gate(model):
    fusion, full = (with_head(model, METHODS[name], 0) for name in ("fusion", "stancemoe"))
    full.head.load_state_dict(
        fusion.head.state_dict() | {"gate.weight": torch.zeros(6, 32), "gate.bias": torch.zeros(6)}
    )
    torch.testing.assert_close(logits(fusion, POSTS), logits(full, POSTS))


def test_an_ablation_loses_its_expert_and_gate_row_and_leaves_the_base_alone(model):
    before = logits(model, POSTS)
    head = with_head(model, METHODS["without-cnn"], 0).head
    assert (list(head.experts), head.gate.out_features) == (["mean", "max", "attention", "cue", "contrast"], 5)
    assert logits(with_head(model, METHODS["eq8-as-printed"], 0), POSTS[:1]).abs().max() > 1e3
    assert torch.equal(logits(model, POSTS), before)
    assert len(model.config.experts) == 6


def test_choosing_methods():
    assert [len(choose_methods(RECIPE, None, ablations)) for ablations in (False, True)] == [12, 19]
    assert [x.name for x in choose_methods(RECIPE, "Without-cnn, SVM,", False)] == ["svm", "without-cnn", "stancemoe"]
    with pytest.raises(StanceMoEError, match=r"no method 'bert'\. Choose from lr, "):
        choose_methods(RECIPE, ["lr", "bert"], False)
