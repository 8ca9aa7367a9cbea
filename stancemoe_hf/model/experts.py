"""The six experts, the gate and the classifier: eqs. 1 to 11 of the paper.

Each expert turns the token states H, (batch, length, hidden), into one vector, (batch, hidden). None sees padding.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from .configuration_stancemoe import StanceMoEConfig
from .markers import Masks

EPSILON = 1e-6  # the ONNX exporter takes anything much smaller for zero, and drops it
CONTRAST_GAIN = 3


def weighted_mean(states: Tensor, weights: Tensor, total: Tensor | None = None) -> Tensor:
    """Σ wᵢhᵢ / (Σ wᵢ + ε), in float32. `total` replaces Σ wᵢ."""
    weights = weights.float()
    total = weights.sum(1) if total is None else total.float()
    return (states.float() * weights[..., None]).sum(1) / (total[:, None] + EPSILON)


class Expert(nn.Module):
    """Pools the tokens, then applies its own matrix W."""

    def __init__(self, config: StanceMoEConfig, pooled_size: int | None = None) -> None:
        super().__init__()
        self.config = config
        hidden = config.text_config.hidden_size
        self.projection = nn.Linear(pooled_size or hidden, hidden, bias=False)
        vars(self.projection)["starts_as_identity"] = pooled_size is None

    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        raise NotImplementedError

    def forward(self, states: Tensor, masks: Masks) -> Tensor:
        return self.projection(self.pool(states, masks).to(states.dtype))


class MeanExpert(Expert):
    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        return weighted_mean(states, masks.tokens)  # eq. 1


class MaxExpert(Expert):
    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        return states.masked_fill(~masks.tokens[..., None], torch.finfo(states.dtype).min).amax(1)  # eq. 2


class AttentionExpert(Expert):
    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__(config)
        self.vector = nn.Linear(config.text_config.hidden_size, 1, bias=False)  # v

    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        # tanh bounds the scores, so the softmax of eq. 3 needs no shift.
        scores = self.vector(states).squeeze(-1).float().tanh().exp()
        return weighted_mean(states, scores * masks.tokens)  # eq. 4


class Phrases(nn.Conv1d):
    """A convolution as one product and shifted sums, which can be quantised and needs no GPU plan for each length."""

    bias: Tensor

    def forward(self, states: Tensor) -> Tensor:
        products = linear(states, self.weight.permute(2, 0, 1).flatten(0, 1)).float()
        # A window starts at every real token and reads zeros past the end, so two words still fill the widest kernel.
        parts = pad(products, (0, 0, 0, self.kernel_size[0] - 1)).split(self.out_channels, -1)
        return sum((part[:, step : step + states.shape[1]] for step, part in enumerate(parts)), self.bias)


class CnnExpert(Expert):
    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__(config, config.cnn_filters * len(config.cnn_widths))
        hidden = config.text_config.hidden_size
        self.convolutions = nn.ModuleList(Phrases(hidden, config.cnn_filters, k) for k in config.cnn_widths)

    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        states = states.masked_fill(~masks.tokens[..., None], 0)
        phrases = torch.cat([convolution(states) for convolution in self.convolutions], -1)
        return weighted_mean(phrases.relu(), masks.tokens)  # eq. 5


class CueExpert(Expert):
    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        return weighted_mean(states, masks.cues)  # eq. 6


class ContrastExpert(Expert):
    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        weights = masks.tokens.float() + (CONTRAST_GAIN - 1) * masks.contrasts.float()  # eq. 7
        # As printed, eq. 8 divides a post with no marker by ε alone.
        return weighted_mean(states, weights, masks.contrasts.sum(1) if self.config.contrast_as_printed else None)


EXPERT_CLASSES: dict[str, type[Expert]] = {
    "mean": MeanExpert,
    "max": MaxExpert,
    "attention": AttentionExpert,
    "cnn": CnnExpert,
    "cue": CueExpert,
    "contrast": ContrastExpert,
}


class HeadOutput(NamedTuple):
    logits: Tensor  # (batch, labels)
    gate_weights: Tensor | None = None  # (batch, experts)
    expert_logits: Tensor | None = None  # (batch, experts, labels); they add up to the logits


class MixtureHead(nn.Module):
    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__()
        hidden = config.text_config.hidden_size
        self.experts = nn.ModuleDict({name: EXPERT_CLASSES[name](config) for name in config.experts})
        self.gate = nn.Linear(hidden, len(config.experts))
        self.classifier = nn.Linear(hidden, config.num_labels)

    def forward(self, states: Tensor, masks: Masks, explain: bool = False) -> HeadOutput:
        # (batch, experts, hidden)
        outputs = torch.stack([expert(states, masks) for expert in self.experts.values()], 1)
        gate = self.gate(states[:, 0]).softmax(-1)  # eq. 9
        mixed = (gate[..., None] * outputs).sum(1)  # eq. 10
        logits = self.classifier(mixed)  # eq. 11, before its softmax
        if not explain:
            return HeadOutput(logits)
        # The gate sums to one and the classifier is linear, so each expert's share is exact.
        return HeadOutput(logits, gate, gate[..., None] * self.classifier(outputs))
