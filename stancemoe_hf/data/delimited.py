"""CSV, TSV and plain text. The header decides the separator: free text never does."""

import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TextIO

from ..model.errors import StanceMoEError
from .columns import HEADER_SEARCH_ROWS, count_filled, count_names, find_header
from .decoding import rewind
from .table import MAX_CELL_CHARACTERS, Row, Table, cell_too_long

SEPARATORS = ",\t;|"
ONE_COLUMN = "\ufdd0"  # Not a character, so a one-column file keeps its commas.
HEAD_CHARACTERS = 500_000
_QUOTED = re.compile(r' *"(?:[^"]|"")*+" *')


def read_delimited(handle: TextIO, name: str, expected: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS + 1))
    head = list(islice(io.StringIO(handle.read(HEAD_CHARACTERS), newline=""), HEADER_SEARCH_ROWS))
    if not "".join(head).strip():
        raise StanceMoEError(f"{name} is empty.")
    if head[0].count("\0") > len(head[0]) / 4:
        raise StanceMoEError(f"{name} is not text, or is UTF-16 without its mark. Try --encoding utf-16-le.")
    separator, start, cells = _layout(head, expected)
    if name.lower().endswith(".txt") and not _is_table(head, separator, start, cells, expected):
        return _read_lines(rewind(handle), name, expected)

    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])  # Typed as "text, label".
    raw = separator == "\t" and _quotes_are_text(islice(rewind(handle), start, None), len(cells))
    lines = islice(rewind(handle), start, None)
    header = (
        _split(next(lines), separator) if raw else next(csv.reader(lines, delimiter=separator, skipinitialspace=padded))
    )
    notices = [f"{name}: the header is on line {start + 1}; the lines above it are left out."] if start else []
    records: Iterator[list[str]]
    if raw:
        records = (_split(line, separator) for line in lines)
    else:
        records = _records(lines, separator, padded, len(header), name, start + 2, notices)
    return Table(name, header, _fitted(records, header, name, start + 2), notices=notices)


def _layout(head: list[str], expected: Collection[str]) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its cells."""
    layouts = []
    for separator in SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in head]
        names = [[cell.strip().strip('"') for cell in row] for row in rows]
        start = find_header(names, expected)
        layouts.append(((count_names(names[start], expected), -start, len(rows[start])), separator, start, rows[start]))
    # A title is a header of one column under a separator that the file does not use.
    _, separator, start, cells = max(layouts, key=lambda found: (found[0][0], len(found[3]) > 1, found[0]))
    return (separator if len(cells) > 1 else ONE_COLUMN), start, cells


def _is_table(head: list[str], separator: str, start: int, cells: list[str], expected: Collection[str]) -> bool:
    """A .txt file is one post a line, unless its header or its tabs show columns."""
    names = count_names(cells, expected)
    if not names:
        return separator == "\t" and all("\t" in line for line in head if line.strip())
    if names >= 2 or separator == "\t":
        return True
    first_rows = islice(csv.reader(head[start:], delimiter=separator), 5)
    return len(cells) > 1 and all(len(row) == len(cells) for row in first_rows if row)


def _read_lines(handle: TextIO, name: str, expected: Collection[str]) -> Table:
    first = handle.readline().strip()
    has_header = first.casefold() == "text" or first in expected
    lines = enumerate(handle, 2) if has_header else enumerate(rewind(handle), 1)
    return Table(name, [first if has_header else "text"], (Row(n, [line.rstrip("\r\n")]) for n, line in lines))


def _split(line: str, separator: str) -> list[str]:
    return line.rstrip("\r\n").split(separator)


def _quotes_are_text(lines: Iterable[str], width: int) -> bool:
    """Many TSV writers never quote. Then every line is a row, and some quotation mark breaks the rules of CSV."""
    stray = False
    for line in lines:
        cells = _split(line, "\t")
        if line.strip() and len(cells) != width:
            return False
        stray = stray or any('"' in cell and not _QUOTED.fullmatch(cell) for cell in cells)
    return stray


def _records(
    lines: Iterator[str], separator: str, padded: bool, width: int, name: str, number: int, notices: list[str]
) -> Iterator[list[str]]:
    """Strict CSV, except that a line with a stray opening quote is taken as it stands if it fills the columns."""
    taken: list[str] = []
    returned: deque[str] = deque()
    strays = 0

    def feed() -> Iterator[str]:
        while line := returned.popleft() if returned else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for record in csv.reader(feed(), delimiter=separator, skipinitialspace=padded, strict=True):
                yield record
                taken.clear()
                number += 1
            return
        except csv.Error as error:
            if "field limit" in str(error) and len(taken) == 1:
                raise cell_too_long(f"{name} row {number}") from None
            record = _split(taken[0], separator)
            if len(record) != width or _splits_a_quotation(record, padded):
                raise StanceMoEError(
                    f"{name} row {number} has a quotation mark that does not close where its cell ends.\n"
                    'Put the whole cell in quotes, and double ("") the ones inside it.'
                ) from None
        if not strays:
            notices.append(f"{name} row {number} has a stray quotation mark, which is read as part of the text.")
        yield record
        returned.extendleft(reversed(taken[1:]))
        taken.clear()
        number, strays = number + 1, strays + 1


def _splits_a_quotation(record: list[str], padded: bool) -> bool:
    """Whether a separator seems to lie inside a quoted post, as in `"Well, no` at the end of a file cut short."""
    opened = [index for index, cell in enumerate(record) if cell.count('"') % 2]
    return len(opened) > 1 or (not padded and any(cell[:1] == " " for i in opened for cell in record[i + 1 : i + 2]))


def _fitted(records: Iterable[list[str]], header: list[str], name: str, first_number: int) -> Iterator[Row]:
    """Drop empty rows, and refuse one whose cells may have shifted."""
    width = len(header)
    named = max((index + 1 for index, cell in enumerate(header) if cell.strip()), default=width)
    widest = None
    for number, record in enumerate(records, first_number):
        if not count_filled(record) and not (width == len(record) == 1):
            continue
        if widest is None:  # Some writers end every row with a separator; the first row shows it.
            widest = max(len(record), width)
        if len(record) != width:
            if not named <= len(record) <= widest or count_filled(record[width:]):
                raise StanceMoEError(
                    f"{name} row {number} has {len(record)} cell(s), but the header has {width}: it begins "
                    f"{record[0][:40]!r}.\nMend or remove it. A post with a separator or a line break needs quotes."
                )
            record = (record + [""] * width)[:width]
        yield Row(number, record)
