"""Resampling tables of counts, such as confusion matrices, by rows or by whole groups of rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

RESAMPLES = 2000
DRAWS_AT_ONCE = 100


class Tally:
    """The units of a table by kind. Units that fill the same cells are alike, so only their count is drawn."""

    def __init__(self, cells: NDArray, shape: tuple[int, ...], groups: Sequence[str] | None = None) -> None:
        """Each column of `cells` holds the flat places that one row fills. A unit is a row, or one of `groups`."""
        units = cells.T.tolist()
        if groups is not None:
            joined: dict[str, list[int]] = defaultdict(list)
            for group, own in zip(groups, units, strict=True):
                joined[group] += own
            units = [sorted(own) for own in joined.values()]
        kinds = sorted(Counter(map(tuple, units)).items())
        self.shape, self.counts = shape, np.array([count for _, count in kinds])
        places = np.array([(index, cell) for index, (kind, _) in enumerate(kinds) for cell in kind]).T
        self.cells = csr_array((np.ones(places.shape[1]), tuple(places)), shape=(len(kinds), math.prod(shape)))

    def resamples(self) -> NDArray:
        """The tables of as many units, drawn with replacement."""
        random, units = np.random.default_rng(0), self.counts.sum()
        return self._tables(RESAMPLES, lambda: random.multinomial(units, self.counts / units, DRAWS_AT_ONCE))

    def halves(self, draws: int) -> NDArray:
        """The tables of random halves of the units."""
        random = np.random.default_rng(0)
        return self._tables(draws, lambda: random.binomial(self.counts, 0.5, (DRAWS_AT_ONCE, len(self.counts))))

    def _tables(self, draws: int, draw: Callable[[], NDArray]) -> NDArray:
        return np.vstack([draw() @ self.cells for _ in range(draws // DRAWS_AT_ONCE)]).reshape(-1, *self.shape)
