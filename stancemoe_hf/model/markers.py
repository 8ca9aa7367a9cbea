"""Finds cue words and contrast markers in token ids, the only thing that the stock pipeline hands a model."""

from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .configuration_stancemoe import StanceMoEConfig


class Masks(NamedTuple):
    """Boolean, each (batch, length)."""

    tokens: Tensor  # everything but padding
    cues: Tensor  # C in eq. 6
    contrasts: Tensor  # D in eq. 7


class MarkerFinder(nn.Module):
    def __init__(self, config: StanceMoEConfig) -> None:
        super().__init__()
        self.config = config
        # One entry a token, and a last one for tokens added later. A word runs on from one token into the next
        # when the first ends in a letter and the second attaches a letter to it.
        self.ends_in_letter = nn.Buffer(torch.zeros(config.tokenizer_size + 1, dtype=torch.bool))
        self.attaches_letter = nn.Buffer(torch.zeros(config.tokenizer_size + 1, dtype=torch.bool))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Masks:
        tokens = attention_mask.bool()
        in_post = tokens & ((input_ids == self.config.separator_id).long().cumsum(1) == 0)
        known = input_ids.clamp(max=self.config.tokenizer_size)
        mid_word = _shift(self.ends_in_letter[known], -1) & self.attaches_letter[known] & tokens
        ids = input_ids.masked_fill(~in_post, -1)
        return Masks(tokens, _find(self.config.cue_ids, ids, mid_word), _find(self.config.contrast_ids, ids, mid_word))


def _find(patterns: list[list[int]], ids: Tensor, mid_word: Tensor) -> Tensor:
    """Mark every token of every whole-word match."""
    marked = torch.zeros_like(mid_word)
    for size, group in groupby(patterns, len):
        columns = torch.tensor(list(group), device=ids.device).T  # (size, patterns)
        matches = ids[..., None] == columns[0]
        for step in range(1, size):
            matches = matches & (_shift(ids, step, -1)[..., None] == columns[step])
        starts = matches.any(-1) & ~mid_word & ~_shift(mid_word, size)
        for step in range(size):
            marked = marked | _shift(starts, -step)
    return marked


def _shift(values: Tensor, step: int, fill: int = 0) -> Tensor:
    """Position i of the result holds position i + step."""
    if step >= 0:
        return pad(values, (0, step), value=fill)[:, step:]
    return pad(values, (-step, 0), value=fill)[:, :step]
