"""Finding a sheet's posts among the rows of a corpus, which may be another file, in another order."""

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...data import Table
from ...model.errors import StanceMoEError
from .batches import Batch
from .draws import fingerprint
from .predictions import ABSENT
from .sheets import Entry

MAX_COMPARED_COLUMNS = 12
CHANCE_MATCHES = 5


class Matcher:
    """Finds posts by their text or, where one side has none, by an id. Other cells tell copies apart."""

    def __init__(self, entries: Sequence[Entry], table: Table, text: int | None) -> None:
        self.entries = entries
        shared = [name for name in table.columns if all(name in entry.cells for entry in entries)]
        if text is not None and all(entry.fingerprint is not None for entry in entries):
            self.column, self.keys = text, [entry.fingerprint for entry in entries]
        else:
            name = _id_column(entries, shared, table.name)
            self.column, self.keys = table.columns.index(name), [fingerprint(x.cells[name]) for x in entries]
        self.compared = {name: table.columns.index(name) for name in shared[:MAX_COMPARED_COLUMNS]}
        self.candidates = {key: array("q") for key in self.keys}

    def see(self, batch: Batch, places: Sequence[int]) -> list[int]:
        """Gives the offsets of rows that may be in a sheet."""
        offsets = []
        for offset, key in enumerate(map(fingerprint, batch.texts(self.column)) if self.entries else ()):
            if (copies := self.candidates.get(key)) is not None:
                cells = [hash(batch.texts(index)[offset].strip()) for index in self.compared.values()]
                copies.extend([batch.start + offset, places[offset], *cells])
                offsets.append(offset)
        return offsets

    def rows(self, subset: bool = False, numbered: bool = False) -> NDArray:
        """Each entry's row index, or ABSENT.

        In a `subset`, a copy must not stand in for a post that is gone. `numbered` rows have kept their places.
        """
        width = 2 + len(self.compared)
        tables = [np.frombuffer(self.candidates[key], np.int64).reshape(-1, width) for key in self.keys]
        recorded = [
            next(iter(copies[copies[:, 1] == entry.identity.place, 0]), ABSENT) if entry.identity else ABSENT
            for entry, copies in zip(self.entries, tables, strict=True)
        ]
        # A place is trusted only if no post has moved: in a sorted file, a copy may lie there by chance.
        moved = sum(row == ABSENT and len(copies) > 0 for row, copies in zip(recorded, tables, strict=True))
        if not moved or (subset and numbered and len(recorded) - recorded.count(ABSENT) > CHANCE_MATCHES):
            return np.array(recorded, dtype=int)
        random, found, agreements = np.random.default_rng(0), dict[object, int](), []
        taken: set[int] = set()
        for number, (entry, copies) in enumerate(zip(self.entries, tables, strict=True)):
            agreement = (copies[:, 2:] == [hash(entry.cells[name]) for name in self.compared]).sum(1)
            agreements.append(agreement.max(initial=-1))
            best = copies[agreement == agreements[-1], 0]
            free = best[~np.isin(best, list(taken))] if len(best) > 1 else best
            row = int(random.choice(free if len(free) else best)) if len(best) else ABSENT
            taken.add(found.setdefault(entry.identity or number, row))
        rows = np.array([found[entry.identity or number] for number, entry in enumerate(self.entries)])
        if subset:  # The best that the sheet's rows reach is below all columns where a spreadsheet has altered some.
            rows[np.array(agreements) < np.quantile(np.array(agreements)[rows != ABSENT], 0.9, method="lower")] = ABSENT
        return rows


def _id_column(entries: Sequence[Entry], shared: list[str], corpus: str) -> str:
    variety = {name: len({entry.cells[name] for entry in entries}) for name in shared}
    named = [name for name in shared if name.casefold().endswith("id") or variety[name] == len(entries)]
    if not named:
        raise StanceMoEError(
            f"Cannot tell which rows of {corpus} are the posts of {entries[0].sheet}. Give both files the posts' text "
            "(name its column with --text-column), or the same id column."
        )
    return max(named, key=lambda name: (variety[name], name.casefold().endswith("id")))
