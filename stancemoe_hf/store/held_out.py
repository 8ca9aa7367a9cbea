"""A model's scores for labelled posts that it was not trained on, which calibration, thresholds and shares read."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..data import Posts
from ..data.duplicates import PostIndex
from ..runtime.files import staged
from .compact_record import CompactRecord, load_record
from .rows import AbsentPosts, data_directory, fingerprints
from .run_record import RunRecord, has_record


@dataclass(repr=False)
class HeldOut:
    """Every labelled row of a model's run, each with scores that did not see its label.

    `gold`, `probabilities` and the other properties cover the `rows` that show how this model errs: those of the
    folds that an ensemble kept, or those that were kept from a compact model.
    """

    labels: list[str]
    labelled: Posts
    all_gold: NDArray
    all_logits: NDArray  # calibrated; where a compact model was taught the row, they are its teacher's
    rows: NDArray
    teacher_probabilities: NDArray | None = None  # of a compact model's teacher, out of fold, for `rows`

    @classmethod
    def load(cls, model: str | Path) -> "HeldOut":
        """From a model's folder or a copy of it. A model without a run is refused."""
        return cls.of(load_record(model))

    @classmethod
    def find(cls, model: str | Path) -> "HeldOut | None":
        """As `load`, with None for a model without a run, such as a zero-shot model or one on the Hub."""
        return cls.load(model) if has_record(model) else None

    @classmethod
    def by_id(cls, model_id: str) -> "HeldOut | None":
        """For the model that a predictions file names, if it was trained on this computer."""
        return cls.find(data_directory() / "runs" / model_id) if model_id.isalnum() else None

    @classmethod
    def of(cls, record: RunRecord | CompactRecord) -> "HeldOut":
        data, gold = record.data, record.data.ids(record.data.posts)
        if isinstance(record, RunRecord):
            return cls(data.labels, data.posts, gold, record.out_of_fold.logits, record.kept_rows)
        if record.teacher_logits is None:
            return cls(data.labels, data.posts, gold, record.held_out.logits, record.rows)
        logits = record.teacher_logits.copy()
        logits[record.rows] = record.held_out.logits
        return cls(data.labels, data.posts, gold, logits, record.rows, softmax(record.teacher_logits[record.rows], 1))

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"HeldOut({len(self)} rows, labels {self.labels})"

    @property
    def gold(self) -> NDArray:
        return self.all_gold[self.rows]

    @property
    def logits(self) -> NDArray:
        return self.all_logits[self.rows]

    @property
    def probabilities(self) -> NDArray:
        return softmax(self.logits, axis=1)

    @property
    def predicted(self) -> NDArray:
        return self.logits.argmax(1)

    @property
    def targets(self) -> list[str] | None:
        return self._posts.targets

    @property
    def groups(self) -> list[str] | None:
        return self._posts.groups

    @property
    def texts(self) -> list[str] | None:
        """None where the posts are not stored on this computer."""
        return None if isinstance(self._posts, AbsentPosts) else self._posts.texts

    def trained_on(self, texts: Iterable[str], targets: Iterable[str] | None = None) -> tuple[NDArray, NDArray]:
        """Which of the posts are labelled rows of the run or copies of them, and their held-out probabilities."""
        rows = np.array(self._index.find(texts, targets), dtype=int)
        return rows >= 0, softmax(self.all_logits, axis=1)[rows[rows >= 0]]

    @cached_property
    def _posts(self) -> Posts:
        return self.labelled.take(self.rows)

    @cached_property
    def _index(self) -> PostIndex:
        return PostIndex(fingerprints(self.labelled), self.labelled.targets)


def keep_by_id(model: Path, model_id: str) -> None:
    """Copy a finished model's record to where `HeldOut.by_id` looks, so that the model may be moved."""
    with suppress(OSError):
        (runs := data_directory() / "runs").mkdir(mode=0o700, parents=True, exist_ok=True)
        with staged(runs / model_id) as scratch:
            shutil.copytree(model / "run", scratch / "run", ignore=shutil.ignore_patterns(".*"))
