"""Reading a post beside several hypotheses, and weighing them with the encoder's own entailment head."""

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN

from .configuration_stancemoe import StanceMoEConfig


def unpack(tokens: Tensor, mask: Tensor, segments: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """From `post, hypothesis 1, hypothesis 2, …` to one pair for each: (batch, length) to (batch · count, shorter).

    `segments` number the hypotheses' tokens from 1. The result's are an ordinary pair's token types.
    """
    tokens, mask, segments = (values.repeat_interleave(count, 0) for values in (tokens, mask, segments))
    own = (torch.arange(len(mask), device=mask.device) % count + 1)[:, None]
    kept = mask.bool() & ((segments == 0) | (segments == own))
    order = (~kept).long().argsort(dim=1, stable=True)[:, : int(kept.sum(1).max())]
    mask = kept.gather(1, order).long()
    tokens = tokens.gather(1, order) if tokens.ndim == 2 else tokens.take_along_dim(order[..., None], 1)  # embeddings
    return tokens, mask, (segments.gather(1, order) > 0).long().cummax(1).values * mask


class EntailmentHead(nn.Module):
    """The pretrained pooler on each pair's first token, under one linear layer for all of a post's pairs."""

    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__()
        hidden = config.text_config.hidden_size
        self.pooler, self.activation = nn.Linear(hidden, hidden), ACT2FN[config.entailment_activation]
        self.classifier = nn.Linear(config.hypothesis_count * hidden, config.num_labels)

    def forward(self, first_tokens: Tensor) -> Tensor:
        """From (batch, hypotheses, hidden) to logits."""
        return self.classifier(self.activation(self.pooler(first_tokens)).flatten(1))
