"""CSV, TSV and plain text. The header decides the separator: free text never does."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TextIO

from ..model.errors import StanceMoEError
from .decoding import rewind
from .guarding import is_guarded, unguard
from .header import HEADER_SEARCH_ROWS, count_filled, count_names, drop_further_headers, find_header
from .quoting import Records, quotes_are_text, split
from .table import MAX_CELL_CHARACTERS, Row, Table, rounded_ids

SEPARATORS = ",\t;|"
ONE_COLUMN = "\ufdd0"  # Not a character, so a one-column file keeps its commas.
HEAD_CHARACTERS = 500_000
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+1[1-9]")


def read_delimited(handle: TextIO, name: str, expected: Collection[str], plain_text: bool = False) -> Table:
    """With `plain_text`, each line is a post unless the file shows columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS + 1))
    handle.seek(0)
    marked = handle.read(1) == "\ufeff"
    opening = list(io.StringIO(rewind(handle).read(HEAD_CHARACTERS), newline=""))
    head = opening[:HEADER_SEARCH_ROWS]
    if not "".join(head).strip():
        raise StanceMoEError(f"{name} is empty.")
    if head[0].count("\0") > len(head[0]) / 4:
        raise StanceMoEError(f"{name} is not text, or is UTF-16 without its mark. Try --encoding utf-16-le.")
    if len(opening) > 1 + HEADER_SEARCH_ROWS:
        opening.pop()  # It may be cut.
    separator, start, cells = _layout(head, expected)
    if plain_text and not _is_table(head, separator, start, cells, expected):
        return _read_lines(rewind(handle), name, expected)

    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    raw = separator == "\t" and quotes_are_text(islice(rewind(handle), start, None), len(cells))

    def loosely(lines: Iterable[str]) -> Iterator[list[str]]:
        if raw:
            return (split(line, separator) for line in lines)
        return csv.reader(lines, delimiter=separator, skipinitialspace=padded)

    lines = islice(rewind(handle), start, None)
    header = next(loosely(lines))
    notices = [f"{name}: the header is on line {start + 1}; the lines above it are left out."] if start else []
    strict = Records(name, separator, padded, len(header), opening[start:], marked, notices)
    records = loosely(lines) if raw else strict.read(lines, start + 2)
    first = list(loosely(opening[start:]))
    _check_header_width(first, name)
    if is_guarded((cell for record in first for cell in record), marked or "predicted_label" in header):
        unguard(header)
        records = _unguarded(records, name, notices)
    table = Table(name, header, _fitted(records, header, name, start + 2), notices=notices, keyed=False)
    drop_further_headers(table)
    rounded = {i for row in table.sample for i, cell in enumerate(row.values) if _ROUNDED.fullmatch(cell)}
    notices += [rounded_ids(name, header[index]) for index in sorted(rounded)]
    return table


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


def _check_header_width(first: list[list[str]], name: str) -> None:
    header, *rows = [record for record in first[:HEADER_SEARCH_ROWS] if record]
    if len(rows) > 1 and all(len(row) == len(header) + 1 for row in rows) and any(row[-1].strip() for row in rows):
        raise StanceMoEError(
            f"The header of {name} has one name too few for every row, as when R's write.table adds row names.\n"
            "Give the unnamed column a name, or save the file again with row.names = FALSE."
        )


def _unguarded(records: Iterable[list[str]], name: str, notices: list[str]) -> Iterator[list[str]]:
    count = 0
    for record in records:
        if "\0'" in "\0" + "\0".join(record):  # Far quicker than a look at each cell.
            count += unguard(record)
        yield record
    if count:
        notices.append(f"{name}: {count:,} cell(s) are read without the apostrophe that guards them in spreadsheets.")


def _fitted(records: Iterable[list[str]], header: list[str], name: str, first_number: int) -> Iterator[Row]:
    """Drop empty rows, and refuse one whose cells may have shifted."""
    width = len(header)
    named = max((index + 1 for index, cell in enumerate(header) if cell.strip()), default=width)
    widest = None
    for number, record in enumerate(records, first_number):
        if not (record and record[0].strip()) and not count_filled(record) and not (width == len(record) == 1):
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
