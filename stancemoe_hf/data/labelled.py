"""A run's labelled posts, with their folds."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..runtime.files import read_json, write_json
from .columns import Columns
from .posts import Posts


@dataclass
class LabelledData:
    """The rows of a run: what is trained on, how it is split, and what is only tested."""

    labels: list[str]
    posts: Posts
    folds: NDArray  # for each post, the fold that validates on it
    test: Posts | None = None

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def ids(self, posts: Posts) -> NDArray:
        index = {label: number for number, label in enumerate(self.labels)}
        return np.array([index[label] for label in posts.labels or []], dtype=int)

    def split(self, fold: int) -> tuple[NDArray, NDArray]:
        """The numbers of a fold's training rows and validation rows."""
        return np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)

    def save(self, folder: Path) -> None:
        test = self.test and asdict(self.test)
        write_json(folder / "posts.json", {"labels": self.labels, "train": asdict(self.posts), "test": test})
        write_json(folder / "folds.json", self.folds.tolist())

    @classmethod
    def load(cls, folder: Path) -> "LabelledData":
        saved = read_json(folder / "posts.json")
        train, test = (x and Posts(**x | {"columns": Columns(**x["columns"])}) for x in (saved["train"], saved["test"]))
        return cls(saved["labels"], train, np.array(read_json(folder / "folds.json")), test)
