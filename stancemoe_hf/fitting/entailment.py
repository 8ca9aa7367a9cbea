"""Turns an entailment encoder's own head into a stance classifier that has seen no label."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from ..model.entailment import EntailmentHead
from ..store.hooks import no_progress_bars
from .recipe import Recipe

# By model type: the names of the pooler's layer and of the classifier above it.
LAYERS = {
    "deberta-v2": ("pooler.dense", "classifier"),
    "bert": ("bert.pooler.dense", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
    "xlm-roberta": ("classifier.dense", "classifier.out_proj"),
}
SHARPNESS = 0.5  # raw log-odds would give nearly every post a score above 0.99


class PretrainedHead(NamedTuple):
    activation: str
    entailed: int  # the classifier's row for entailment
    denied: int  # and for its opposite


def find_head(encoder: str) -> PretrainedHead | None:
    """The encoder's entailment head, if it has one of a kind that we can keep."""
    config = AutoConfig.from_pretrained(encoder)
    rows = {name.lower(): int(row) for row, name in config.id2label.items()}
    denied = next((rows[name] for name in ("not_entailment", "contradiction") if name in rows), None)
    if config.model_type not in LAYERS or "entailment" not in rows or denied is None:
        return None
    return PretrainedHead(getattr(config, "pooler_hidden_act", "tanh"), rows["entailment"], denied)


@torch.no_grad()
@no_progress_bars()
def start_at_zero_shot(head: EntailmentHead, recipe: Recipe, own: Sequence[int | None]) -> None:
    """`own` is the number of each label's hypothesis, whose log-odds of entailment become the label's logit.

    A label without one is neutral. It wins when no hypothesis reaches the recipe's `neutral_threshold`.
    """
    pretrained = find_head(recipe.encoder)
    assert pretrained is not None
    stock = AutoModelForSequenceClassification.from_pretrained(recipe.encoder, use_kernels=False)
    pooler, classifier = map(stock.get_submodule, LAYERS[stock.config.model_type])
    head.pooler.load_state_dict(pooler.state_dict())
    weight, bias = (x[pretrained.entailed].float() - x[pretrained.denied].float() for x in classifier.parameters())
    count = head.classifier.in_features // len(weight)
    mix = torch.tensor([[float(number == each) for each in range(count)] for number in own])  # (labels, count)
    head.classifier.weight.copy_(SHARPNESS * torch.kron(mix, weight[None]))
    head.classifier.bias.copy_(SHARPNESS * torch.where(mix.any(1), bias, recipe.neutral_threshold))
