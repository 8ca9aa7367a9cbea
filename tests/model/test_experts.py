"""Each equation of the paper against a calculation in NumPy, one unpadded post at a time."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from transformers import BertConfig

from stancemoe_hf import StanceMoEConfig, StanceMoEError
from stancemoe_hf.model.experts import MixtureHead
from stancemoe_hf.model.markers import Masks

LENGTHS = [9, 2, 5]  # the second is shorter than the widest kernel
CUES = [[1, 2], [], [4]]
CONTRASTS = [[3, 6], [1], []]


def make(**settings):
    torch.manual_seed(0)
    config = StanceMoEConfig(text_config=BertConfig(hidden_size=12), num_labels=3, cnn_filters=4, **settings)
    masks = torch.zeros(3, 3, 9, dtype=torch.bool)
    for row, length in enumerate(LENGTHS):
        masks[0, row, :length] = masks[1, row, CUES[row]] = masks[2, row, CONTRASTS[row]] = True
    states = torch.randn(3, 9, 12).masked_fill(~masks[0, ..., None], 1e3)  # padding that would show
    return MixtureHead(config).requires_grad_(False), states, Masks(*masks)


def expected_expert(name, expert, h, row, printed=False):
    if name == "mean":
        pooled = h.mean(0)
    elif name == "max":
        pooled = h.max(0)
    elif name == "attention":
        pooled = softmax(np.tanh(h @ expert.vector.weight.numpy()[0])) @ h
    elif name == "cnn":
        parts = []
        for width, convolution in zip((2, 3, 4, 5), expert.convolutions, strict=True):
            padded = np.vstack([h, np.zeros((width - 1, h.shape[1]))])
            kernel, bias = convolution.weight.numpy(), convolution.bias.numpy()
            windows = [np.einsum("fdk,kd->f", kernel, padded[i : i + width]) + bias for i in range(len(h))]
            parts.append(np.maximum(windows, 0).mean(0))
        pooled = np.concatenate(parts)
    elif name == "cue":
        pooled = h[CUES[row]].sum(0) / (len(CUES[row]) + 1e-6)
    else:
        total = sum(3 * token if i in CONTRASTS[row] else token for i, token in enumerate(h))
        pooled = total / (len(CONTRASTS[row]) + 1e-6 if printed else len(h) + 2 * len(CONTRASTS[row]))
    return expert.projection.weight.numpy() @ pooled


@pytest.mark.parametrize("name", ["mean", "max", "attention", "cnn", "cue", "contrast"])
def test_expert(name):
    head, states, masks = make()
    for row, actual in enumerate(head.experts[name](states, masks)):
        h = states[row, : LENGTHS[row]].double().numpy()
        np.testing.assert_allclose(actual, expected_expert(name, head.experts[name], h, row), atol=1e-5)


def test_eq_8_as_printed_explodes_without_a_marker():
    head, states, masks = make(contrast_as_printed=True)
    actual = head.experts["contrast"](states, masks)
    for row in range(3):
        h = states[row, : LENGTHS[row]].double().numpy()
        np.testing.assert_allclose(
            actual[row], expected_expert("contrast", head.experts["contrast"], h, row, True), 1e-3
        )
    assert actual[2].abs().max() > 1e5


@pytest.mark.parametrize("settings", [{}, {"experts": ["max", "cue"]}])
def test_gate_mixture_and_classifier(settings):
    head, states, masks = make(**settings)
    output = head(states, masks, explain=True)
    assert output.gate_weights.shape == (3, len(settings.get("experts", range(6))))
    for row, length in enumerate(LENGTHS):
        h = states[row, :length].double().numpy()
        gate = softmax(head.gate.weight.numpy() @ h[0] + head.gate.bias.numpy())
        mixed = gate @ np.array([expected_expert(name, expert, h, row) for name, expert in head.experts.items()])
        logits = head.classifier.weight.numpy() @ mixed + head.classifier.bias.numpy()
        np.testing.assert_allclose(output.gate_weights[row], gate, atol=1e-6)
        np.testing.assert_allclose(output.logits[row], logits, atol=1e-5)
        np.testing.assert_allclose(output.expert_logits[row].sum(0), logits, atol=1e-5)


@pytest.mark.parametrize("experts", [[], ["mean", "mean"], ["median"]])
def test_bad_expert_lists_are_refused(experts):
    with pytest.raises(StanceMoEError, match="experts must name"):
        StanceMoEConfig(experts=experts)
