"""What every format is read into, and the limits on it."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from ..model.errors import StanceMoEError
from .nested import plain

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 10_000
MAX_EMPTY_CELLS = 10_000_000  # In a sheet that is nine tenths empty.
MAX_LABELS = 100
MAX_UNPACKED_BYTES = 1_000_000_000  # Workbooks and JSON documents, which their parsers hold in memory whole.
SAMPLE_ROWS = 100

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def as_text(value: Any) -> str:
    """A cell as text. Only a missing value gives an empty string."""
    if isinstance(value, str):
        # Exports that cut a post in mid-emoji leave half a character, which no tokenizer or encoder takes.
        return value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value)
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, list | dict):
        return as_text(as_json(value))
    return as_text(value.tolist()) if getattr(value, "ndim", 0) else str(value)


def as_json(value: Any) -> str:
    """Valid JSON, which has no NaN or infinity."""
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(value), ensure_ascii=False, default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def rounded_ids(name: str, column: str) -> str:
    return (
        f"{name}: the long numbers in {column[:40]!r} were rounded before this file was saved, so different ids may "
        "have become equal. To keep ids whole, import that column into the spreadsheet as text."
    )


def cell_too_long(origin: str) -> StanceMoEError:
    return StanceMoEError(f"{origin} has a cell past the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten it.")


class Row(NamedTuple):
    number: int  # As a spreadsheet shows it; in formats without a header row, the first record is 1.
    values: list[Any]  # One a column, in the source's own types.

    def text(self, column: int) -> str:
        """The cell as one piece of text, taken out of a list if it stands in one."""
        value = self.values[column]
        if type(value) is str and value[:1] != "[" and value.isascii():
            return value
        return as_text(plain(value))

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
    keyed: bool = True  # Whether the format stores column names as such, and not as a row like any other.

    def __post_init__(self) -> None:
        self._sampled: tuple[Iterator[Row] | None, list[Row]] = None, []
        if len(self.columns) > MAX_COLUMNS:
            raise StanceMoEError(
                f"{self.name} has {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}. Keep the ones you need."
            )

    def __iter__(self) -> Iterator[Row]:
        for row in self.rows:
            try:
                short = len("".join(row.values)) <= MAX_CELL_CHARACTERS  # Far quicker than a look at each cell.
            except TypeError:
                short = False
            if not short and any(isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS for value in row.values):
                raise cell_too_long(self.origin(row))
            yield row

    @property
    def sample(self) -> list[Row]:
        """The first rows, which the walk still gets. Ask for them before it begins."""
        if self.rows is not self._sampled[0]:
            rows = list(islice(self.rows, SAMPLE_ROWS))
            self.rows = chain(rows, self.rows)
            self._sampled = self.rows, rows
        return self._sampled[1]

    def origin(self, row: Row) -> str:
        return f"{self.name} row {row.number}"
