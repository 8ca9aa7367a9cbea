"""What every format is read into, and the limits on it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..model.errors import StanceMoEError

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 10_000
MAX_LABELS = 100
MAX_UNPACKED_BYTES = 1_000_000_000  # Workbooks and JSON documents, which their parsers hold in memory whole.

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def as_text(value: Any) -> str:
    """A cell as text. Only a missing value gives an empty string."""
    if isinstance(value, str):
        # Exports that cut a post in mid-emoji leave half a character, which no tokenizer or encoder takes.
        return value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value)
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, list | dict):
        return as_text(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def cell_too_long(origin: str) -> StanceMoEError:
    return StanceMoEError(f"{origin} has a cell past the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten it.")


class Row(NamedTuple):
    number: int  # As a spreadsheet shows it; in formats without a header row, the first record is 1.
    values: list[Any]  # One a column, in the source's own types.

    def text(self, column: int) -> str:
        return as_text(self.values[column])

    @property
    def cells(self) -> list[str]:
        return [as_text(value) for value in self.values]


@dataclass
class Table:
    """A header and a stream of rows, which can be walked once."""

    name: str
    columns: list[str]
    rows: Iterator[Row]
    types: dict[str, Any] = field(default_factory=dict)  # Arrow types by column, where the source declares them.
    notices: list[str] = field(default_factory=list)  # What the reader had to decide; complete after the last row.

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise StanceMoEError(
                f"{self.name} has {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}. Keep the ones you need."
            )

    def __iter__(self) -> Iterator[Row]:
        for row in self.rows:
            if any(isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS for value in row.values):
                raise cell_too_long(self.origin(row))
            yield row

    def origin(self, row: Row) -> str:
        return f"{self.name} row {row.number}"
