"""The heads that StanceMoE's is compared with. Each ends in `classifier`, where a recipe's probe goes."""

import copy

import torch
from torch import Tensor, nn
from transformers import set_seed

from ..model.configuration_stancemoe import StanceMoEConfig
from ..model.experts import EXPERT_CLASSES, HeadOutput, MixtureHead, weighted_mean
from ..model.markers import Masks
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from .methods import Method


class FirstTokenHead(nn.Module):
    """A linear classifier on the first token. A stock head's new dense layer would only scramble what it is given."""

    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__()
        self.classifier = nn.Linear(config.text_config.hidden_size, config.num_labels)

    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        return states[:, 0]

    def forward(self, states: Tensor, masks: Masks, explain: bool = False) -> HeadOutput:
        return HeadOutput(self.classifier(self.pool(states, masks)))


class MeanHead(FirstTokenHead):
    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        return weighted_mean(states, masks.tokens)


class FusionHead(FirstTokenHead):
    """The experts under a uniform gate."""

    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__(config)
        self.experts = nn.ModuleDict({name: EXPERT_CLASSES[name](config) for name in config.experts})

    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        return torch.stack([expert(states, masks) for expert in self.experts.values()]).mean(0)


class StackedHead(FusionHead):
    """The experts in turn: each one's output is added to every token, and the last one's is classified."""

    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__(config)
        self.norms = nn.ModuleList(nn.LayerNorm(config.text_config.hidden_size) for _ in config.experts[1:])

    def pool(self, states: Tensor, masks: Masks) -> Tensor:
        *earlier, last = self.experts.values()
        for expert, norm in zip(earlier, self.norms, strict=True):
            states = norm(states + expert(states, masks)[:, None])
        return last(states, masks)


HEADS = {
    "first-token": FirstTokenHead,
    "mean": MeanHead,
    "fusion": FusionHead,
    "stacked": StackedHead,
    "mixture": MixtureHead,
}


def with_head(
    model: StanceMoEForSequenceClassification, method: Method, seed: int
) -> StanceMoEForSequenceClassification:
    """An untrained model for `method` that shares the encoder of the untrained `model`."""
    config = copy.copy(model.config)
    config.update(method.changes)

    class Variant(StanceMoEForSequenceClassification):
        head_class = HEADS[method.head]

    set_seed(seed)
    variant = Variant(config, model.encoder)
    variant.tokenizer, variant.markers = model.tokenizer, model.markers
    variant.entailment = model.entailment  # a few-shot row starts as the same zero-shot classifier
    return variant.to(model.device).eval()
