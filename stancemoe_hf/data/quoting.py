"""Lines into records, where quotation marks may be stray."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..model.errors import StanceMoEError
from .header import shape
from .table import cell_too_long

_QUOTED = re.compile(r' *"(?:[^"]|"")*+" *')
_QUOTE_IT = 'Put the whole cell in quotes, and double ("") the ones inside it.'


def split(line: str, separator: str) -> list[str]:
    return line.rstrip("\r\n").split(separator)


def quotes_are_text(lines: Iterable[str], width: int) -> bool:
    """Many TSV writers never quote. Then every line is a row, and some quotation mark breaks the rules of CSV."""
    stray = False
    for line in lines:
        if line.count("\t") != width - 1 and line.strip():
            return False
        if not stray and '"' in line:
            stray = any('"' in cell and not _QUOTED.fullmatch(cell) for cell in split(line, "\t"))
    return stray


@dataclass
class Records:
    """Strict CSV, except that a line with a stray opening quote is taken as it stands if it fills the columns."""

    name: str
    separator: str
    padded: bool  # Typed as "text, label".
    width: int
    head: list[str]  # The first lines, from the header on.
    marked: bool  # With a byte-order mark, as we and spreadsheets write it, who both quote rightly.
    notices: list[str]

    def read(self, lines: Iterator[str], number: int) -> Iterator[list[str]]:
        taken: list[str] = []
        returned: deque[str] = deque()
        strays = 0
        # R quotes every string, the column names too, and leaves a missing value bare.
        quotes_all = all(map(_QUOTED.fullmatch, split(self.head[0], self.separator))) and not self.marked

        def feed() -> Iterator[str]:
            while line := returned.popleft() if returned else next(lines, ""):
                taken.append(line)
                yield line

        while True:
            try:
                for record in self._parse(feed()):
                    if len(taken) > 1 and self._swallows_rows(record, taken):
                        self._name_swallowed(number, len(taken))
                    yield self._without_missing(taken) if quotes_all and "NA" in record else record
                    taken.clear()
                    number += 1
                return
            except csv.Error as error:
                if "field limit" in str(error) and len(taken) == 1:
                    raise cell_too_long(f"{self.name} row {number}") from None
                record = split(taken[0], self.separator)
                if len(record) != self.width or self._splits_a_quotation(record):
                    raise StanceMoEError(
                        f"{self.name} row {number} has a quotation mark that does not close where its cell ends.\n"
                        + _QUOTE_IT
                    ) from None
            if not strays:
                self._notice(f"row {number} has a stray quotation mark, which is read as part of the text.")
            yield record
            returned.extendleft(reversed(taken[1:]))
            taken.clear()
            number, strays = number + 1, strays + 1

    def _parse(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.padded, strict=True)

    def _notice(self, text: str) -> None:
        if f"{self.name} {text}" not in self.notices:
            self.notices.append(f"{self.name} {text}")

    def _without_missing(self, lines: list[str]) -> list[str]:
        inside = rf"[^{re.escape(self.separator)}\r\n]"
        text = "".join(lines)
        emptied = re.sub(rf'("(?:[^"]|"")*+")|(?<!{inside})NA(?!{inside})', lambda found: found[1] or '""', text)
        if emptied != text:
            self._notice("has NA without quotes among quoted cells, as R writes a missing value. It is read as blank.")
        return next(self._parse([emptied]))

    def _splits_a_quotation(self, record: list[str]) -> bool:
        """Whether a separator seems to lie inside a quoted post, as in `"Well, no` at the end of a file cut short."""
        opened = [index for index, cell in enumerate(record) if cell.count('"') % 2]
        after = [cell for index in opened for cell in record[index + 1 : index + 2]]
        return len(opened) > 1 or (not self.padded and any(cell[:1] == " " for cell in after))

    def _swallows_rows(self, record: list[str], lines: list[str]) -> bool:
        """Whether each line of a quoted cell is a whole row, and one has a label or id like those of other rows."""
        if len(record) != self.width or any(line.count(self.separator) != self.width - 1 for line in lines):
            return False
        rows = [split(line, self.separator) for line in lines]
        quoted = next(index for index, cell in enumerate(record) if "\n" in cell or "\r" in cell)
        return any(
            row[index].strip() and shape(row[index]) in self._shapes[index] | {shape(record[index])}
            for index in range(self.width)
            if index != quoted
            for row in (rows[1:] if index < quoted else rows[:-1])
            if self.padded or row[index][:1] != " "
        )

    @cached_property
    def _shapes(self) -> list[set[str]]:
        rows = [row for row in csv.reader(self.head[1:], delimiter=self.separator) if len(row) == self.width]
        return [{shape(row[index]) for row in rows} for index in range(self.width)]

    def _name_swallowed(self, number: int, count: int) -> None:
        if not self.marked:
            raise StanceMoEError(
                f"{self.name} row {number} opens a quotation mark that closes {count - 1} line(s) later, which joins "
                f"{count} rows into one post.\n{_QUOTE_IT}"
            )
        if not any("joined by stray" in notice for notice in self.notices):
            self._notice(f"row {number} holds {count} lines that look like rows joined by stray quotation marks.")
