"""A run's labelled posts, with their folds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .coders import majority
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

    def label_shares(self) -> NDArray:
        """(posts, labels), to train on: the shares of the coders' votes, or only the label where it was corrected."""
        shares = np.eye(len(self.labels))[self.ids(self.posts)]
        if self.posts.votes:
            voted = np.array([majority(votes) for votes in self.posts.votes]) == self.posts.labels
            shares[voted] = self.posts.vote_shares(self.labels)[voted]
        return shares

    def split(self, fold: int) -> tuple[NDArray, NDArray]:
        """The numbers of a fold's training rows and validation rows."""
        return np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)
