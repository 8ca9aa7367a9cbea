"""Posts and targets as the networks' input, with an encoder's embedding table for word vectors."""

from collections.abc import Sequence
from itertools import chain

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..data import Posts
from ..data.labelled import LabelledData
from ..fitting.features import Batch, Tokenised
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.batching import pad, take

VECTOR_SIZE = 128
NO_TARGET = "the topic"


class WordFeatures(Tokenised):
    """The tokens of each post that the encoder reads too, and apart from them those of its target."""

    def __init__(self, tokenizer: StanceMoETokenizer, posts: Posts, target: str | None) -> None:
        encoded, nothing = tokenizer(posts.texts, posts.targets), [tokenizer.pad_token_id]
        own = [
            [token for token, segment in zip(ids, encoded.sequence_ids(row), strict=True) if segment == 0] or nothing
            for row, ids in enumerate(encoded["input_ids"])
        ]
        targets = posts.targets or [target or NO_TARGET] * len(posts)
        spelled = {text: tokenizer.encode(text, add_special_tokens=False) or nothing for text in set(targets)}
        super().__init__(_with_mask(own), pad_id=0)
        self.targets = _with_mask([spelled[text] for text in targets])

    def tokens(self) -> set[int]:
        return set(chain(*self.encoded["input_ids"], *self.targets["input_ids"]))

    def renumber(self, numbers: dict[int, int]) -> None:
        self.encoded, self.targets = (
            _with_mask([[numbers[token] for token in ids] for ids in part["input_ids"]])
            for part in (self.encoded, self.targets)
        )

    def _complete(self, rows: Sequence[int] | NDArray, tokens: Batch) -> Batch:
        targets = pad(take(self.targets, rows), self.pad_id)
        return tokens | {
            "target_ids": torch.tensor(targets["input_ids"]),
            "target_mask": torch.tensor(targets["attention_mask"]),
        }


def encode_words(
    model: StanceMoEForSequenceClassification, data: LabelledData, target: str | None
) -> tuple[Tensor, tuple[WordFeatures, WordFeatures]]:
    """A vector for each token that occurs, and the training and test rows as numbers of those vectors."""
    assert data.test is not None and model.tokenizer is not None
    training, test = (WordFeatures(model.tokenizer, posts, target) for posts in (data.posts, data.test))
    seen = sorted(training.tokens())
    tokens = [*seen, *sorted(test.tokens() - set(seen))]
    for features in (training, test):
        features.renumber({token: number for number, token in enumerate(tokens)})
    return _reduced(model.get_input_embeddings().get_parameter("weight").detach()[tokens].cpu(), len(seen)), (
        training,
        test,
    )


def _reduced(vectors: Tensor, seen: int) -> Tensor:
    """The main axes of the first `seen` vectors. A network's cost grows with their size, which for BERT is 768."""
    centred = vectors - vectors[:seen].mean(0)
    axes = torch.linalg.eigh(centred[:seen].T @ centred[:seen]).eigenvectors[:, -VECTOR_SIZE:]
    reduced = centred @ axes
    return reduced / reduced[:seen].std()


def _with_mask(rows: list[list[int]]) -> dict[str, list[list[int]]]:
    return {"input_ids": rows, "attention_mask": [[1] * len(ids) for ids in rows]}
