"""A table's rows a few thousand at a time, and column by column, which takes half the time of cell by cell."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any

from ...data import Row, Table

BATCH_ROWS = 2048


class Batch:
    def __init__(self, rows: tuple[Row, ...], start: int) -> None:
        self.rows, self.start = rows, start  # `start` is the first row's index in the file
        self.values: list[Sequence[Any]] = list(zip(*[row.values for row in rows], strict=True))
        self._texts: dict[int, Sequence[str]] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def texts(self, column: int) -> Sequence[str]:
        """What `Row.text` gives for each row."""
        if column not in self._texts:
            self._texts[column] = self._as_they_are(column) or [row.text(column) for row in self.rows]
        return self._texts[column]

    def _as_they_are(self, column: int) -> Sequence[str] | None:
        """The cells, if all are text and none is a list or holds half a character."""
        with suppress(TypeError, UnicodeEncodeError):
            if b"\0[" not in "\0".join(["", *self.values[column]]).encode():
                return self.values[column]
        return None


def batches(table: Table) -> Iterator[Batch]:
    for number, rows in enumerate(batched(table, BATCH_ROWS)):
        yield Batch(rows, number * BATCH_ROWS)
