"""BiLSTM, TAN, GCAE and CrossNet over fixed word vectors. Padding changes none of their outputs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pack_padded_sequence
from transformers.modeling_outputs import SequenceClassifierOutput

from ..model.experts import weighted_mean

HIDDEN = 64  # an LSTM's units in each direction, a convolution's filters, and the units of a hidden layer
WIDTHS = (3, 4, 5)
DROPOUT = 0.2


class Words(NamedTuple):
    vectors: Tensor  # (batch, length, size), zero where there is padding
    real: Tensor  # (batch, length)


class Network(nn.Module):
    """Looks words up, pools a post given its target, and classifies."""

    def __init__(self, vectors: Tensor, classes: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(vectors)
        self.dropout = nn.Dropout(DROPOUT)
        self.classifier = nn.Linear(self.build(vectors.shape[1]), classes)

    def build(self, size: int) -> int:
        """Add the layers for word vectors of that size, and return the size of what `pool` gives."""
        raise NotImplementedError

    def pool(self, post: Words, target: Words) -> Tensor:
        raise NotImplementedError

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, target_ids: Tensor, target_mask: Tensor
    ) -> SequenceClassifierOutput:
        post = Words(self.dropout(self.words(input_ids)) * attention_mask[..., None], attention_mask.bool())
        target = Words(self.words(target_ids) * target_mask[..., None], target_mask.bool())
        return SequenceClassifierOutput(logits=self.classifier(self.dropout(self.pool(post, target))).float())


class BothWays(nn.Module):
    """A bidirectional LSTM that equals one on packed sequences, which a CPU runs a step at a time.

    The backward LSTM reads each post reversed within its own length, so that in both the padding comes last.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.ahead, self.back = (nn.LSTM(size, HIDDEN, batch_first=True) for _ in range(2))

    def forward(self, words: Words, start: tuple[Tensor, Tensor] | None = None) -> Tensor:
        batch, length = words.real.shape
        rows, places = (torch.arange(count, device=words.real.device) for count in (batch, length))
        mirror = rows[:, None], (words.real.sum(1, keepdim=True) - 1 - places) % length
        ahead, _ = self.ahead(words.vectors, start and (start[0][:1], start[1][:1]))
        back, _ = self.back(words.vectors[mirror], start and (start[0][1:], start[1][1:]))
        return torch.cat([ahead, back[mirror]], -1)


class BiLSTM(Network):
    """It does not see the target."""

    def build(self, size: int) -> int:
        self.lstm = BothWays(size)
        return 2 * HIDDEN

    def pool(self, post: Words, target: Words) -> Tensor:
        return _largest(self.lstm(post), post.real)


class TAN(Network):
    """Du et al. 2017: a BiLSTM's states, weighted by attention over each word joined to the target's mean vector."""

    def build(self, size: int) -> int:
        self.lstm = BothWays(size)
        # Their score is linear, so the target adds the same to every word and the softmax cancels it.
        # One hidden layer lets the target act as they describe.
        self.attention = _scorer(2 * size)
        return 2 * HIDDEN

    def pool(self, post: Words, target: Words) -> Tensor:
        topic = weighted_mean(*target)[:, None].expand_as(post.vectors)
        return _attend(self.lstm(post), self.attention(torch.cat([post.vectors, topic], -1)), post.real)


class GCAE(Network):
    """Xue and Li 2018, for aspect terms: tanh convolutions, gated by ReLU convolutions that are given the target."""

    def build(self, size: int) -> int:
        self.phrases = nn.ModuleList(nn.Conv1d(size, 2 * HIDDEN, width) for width in WIDTHS)  # features, then gates
        self.target_phrases = nn.Conv1d(size, HIDDEN, 3, padding=1)
        self.target_gate = nn.Linear(HIDDEN, HIDDEN)
        return len(WIDTHS) * HIDDEN

    def pool(self, post: Words, target: Words) -> Tensor:
        topic = self.target_gate(_largest(self.target_phrases(target.vectors.mT).relu().mT, target.real))
        pooled = []
        for convolution, width in zip(self.phrases, WIDTHS, strict=True):
            features, gates = convolution(pad(post.vectors.mT, (0, width - 1))).mT.chunk(2, -1)
            pooled.append(_largest(features.tanh() * (gates + topic[:, None]).relu(), post.real))
        return torch.cat(pooled, -1)


class CrossNet(Network):
    """Xu et al. 2018: the target's BiLSTM starts the post's, whose states go through self-attention and an MLP."""

    def build(self, size: int) -> int:
        self.target_lstm = nn.LSTM(size, HIDDEN, batch_first=True, bidirectional=True)
        self.lstm = BothWays(size)
        self.attention = _scorer(2 * HIDDEN)
        self.hidden = nn.Linear(2 * HIDDEN, HIDDEN)
        return HIDDEN

    def pool(self, post: Words, target: Words) -> Tensor:
        # Only packing gives the cells' state at each target's own end, and a target is a few steps long.
        packed = pack_padded_sequence(target.vectors, target.real.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        states = self.lstm(post, self.target_lstm(packed)[1])
        return self.hidden(_attend(states, self.attention(states), post.real)).relu()


NETWORKS = {kind.__name__.lower(): kind for kind in (BiLSTM, TAN, GCAE, CrossNet)}


def _scorer(size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 1, bias=False))


def _attend(states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
    return (states * scores.masked_fill(~real[..., None], -torch.inf).softmax(1)).sum(1)


def _largest(states: Tensor, real: Tensor) -> Tensor:
    return states.masked_fill(~real[..., None], -torch.inf).max(1).values
