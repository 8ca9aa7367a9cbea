"""The one interface of everything that turns posts into scores."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..data import USUAL_COLUMNS, Columns
from ..model.errors import StanceMoEError
from ..model.question import Question
from ..runtime.batching import Encoded
from ..store.locating import model_id, read_config

WINDOW = 8192  # posts tokenised and sorted at a time


@dataclass
class Predictions:
    """`labels` names the columns of the scores. Each post's own label is in `predicted_labels`."""

    labels: list[str]
    logits: NDArray  # (posts, labels), calibrated
    agreement: NDArray  # (posts,): the share of the folds that give the label; NaN from a model without folds
    shortened: NDArray  # (posts,): whether the post was too long to read whole
    asked_large: NDArray  # (posts,): whether a cascade passed the post on to its large model

    @classmethod
    def blank(cls, labels: list[str], count: int) -> "Predictions":
        return cls(labels, np.zeros((count, len(labels))), np.full(count, np.nan), *np.zeros((2, count), bool))

    @property
    def probabilities(self) -> NDArray:
        return softmax(self.logits, axis=1)

    @property
    def label_ids(self) -> NDArray:
        return self.logits.argmax(1)

    @property
    def predicted_labels(self) -> list[str]:
        return [self.labels[index] for index in self.label_ids]

    @property
    def arrays(self) -> dict[str, NDArray]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def take(self, rows: NDArray) -> "Predictions":
        return Predictions(self.labels, **{name: values[rows] for name, values in self.arrays.items()})

    def put(self, rows: NDArray | slice, others: "Predictions") -> None:
        for name, values in self.arrays.items():
            values[rows] = others.arrays[name]


class Scorer(ABC):
    """Posts in, scores out. A subclass sets `labels` and `identity`, and writes `score`."""

    labels: list[str]
    identity: str  # names the answers in a predictions file, and is the same for every copy of the model
    name = ""  # the model's folder, or its name on the Hub
    question = Question(needs_target=False)
    trained_on: Columns = USUAL_COLUMNS
    precision = "fp32"
    device: str | None = None  # in words, if it is not this process's own
    faster_route = ""  # advice before a long run

    @abstractmethod
    def score(self, texts: list[str], targets: list[str | None]) -> Predictions:
        """The predictions for one or more posts, all different."""

    def check_target(self, target: str) -> None:
        """Refuse a target that `score` would refuse."""
        self.question.sentences(target)

    @property
    def needs_target(self) -> bool:
        return bool(self.question.needs_target)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the scores may."""
        return f"{self.identity} {self.precision}"

    def __call__(self, texts: Iterable[str] | str, targets: Iterable[str] | str | None = None) -> Predictions:
        """`texts` is a post, or a list, an array or a column of them. `targets` is one for all, or one for each."""
        if isinstance(texts, dict) or getattr(texts, "ndim", 1) != 1 or hasattr(texts, "column_names"):
            raise StanceMoEError('Pass the column of posts, as in table["text"], and not the whole table.')
        posts = [texts] if isinstance(texts, str) else list(texts)
        if not all(isinstance(post, str) for post in posts):
            raise StanceMoEError("Each post must be a string. Replace missing values with an empty string.")
        each: list[str | None] = [targets] * len(posts) if targets is None or isinstance(targets, str) else [*targets]
        if len(each) != len(posts):
            raise StanceMoEError(f"Give one target for each post; got {len(each):,} for {len(posts):,}.")
        distinct: dict[tuple[str, str | None], int] = {}
        rows = np.array([distinct.setdefault(pair, len(distinct)) for pair in zip(posts, each, strict=True)], dtype=int)
        pairs, found = list(distinct), Predictions.blank(self.labels, len(distinct))
        for start in range(0, len(pairs), WINDOW):
            window = slice(start, start + WINDOW)
            found.put(window, self.score([str(post) for post, _ in pairs[window]], [x for _, x in pairs[window]]))
        if not np.isfinite(found.logits).all():
            raise StanceMoEError(f"{self.name} gives scores that are not numbers, so its weights are damaged.")
        return found.take(rows)


class SavedModel(Scorer):
    """A model folder's config and tokenizer, under any way of running its network."""

    def __init__(self, model: str | Path) -> None:
        from ..model.tokenization_stancemoe import StanceMoETokenizer  # a mistyped path need not wait for it

        self.name = os.path.expanduser(model)  # noqa: PTH111 (a Path would put backslashes in a Hub name)
        self.config, self.identity = read_config(self.name), model_id(self.name)
        names = self.config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})  # a config leaves out its defaults
        self.labels = [names[str(index)] for index in range(len(names))]
        self.summary = self.config.get("training_summary", {})
        self.trained_on = Columns(**self.summary.get("columns", {}))
        self.tokenizer = StanceMoETokenizer.from_pretrained(self.name)
        self.question = self.tokenizer.question

    @abstractmethod
    def run(self, encoded: Encoded) -> tuple[NDArray, NDArray]:
        """The logits of tokenised posts, and the folds' agreement."""

    def score(self, texts: list[str], targets: list[str | None]) -> Predictions:
        encoded, found = self.tokenizer(texts, targets), Predictions.blank(self.labels, len(texts))
        found.logits, found.agreement = self.run(encoded)
        long = [row for row, ids in enumerate(encoded["input_ids"]) if 2 * len(ids) > self.tokenizer.model_max_length]
        rooms = {target: self._room(target) for target in {targets[row] for row in long}}
        counts = self.tokenizer.count_tokens([texts[row] for row in long])
        found.shortened[long] = [count > rooms[targets[row]] for row, count in zip(long, counts, strict=True)]
        return found

    def check_target(self, target: str) -> None:
        self._room(target)

    def _room(self, target: str | None) -> int:
        return self.tokenizer.room(self.tokenizer.prompt(target), self.tokenizer.model_max_length)
