"""How far a workbook's cells are spread. Its reader holds a sheet as a full grid, so a stray cell can fill memory."""

import re
import zipfile
from collections.abc import Iterator

from ..model.errors import StanceMoEError
from .table import MAX_EMPTY_CELLS

_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^>]*?\s)??r=["']([A-Z]{1,3})(\d{1,9})["'][^>]*+(?<!/)>""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(?=[\s/>])([^>]*)>")
_ODS_REPEATS = re.compile(rb"""-repeated=["'](\d{1,12})""")


def check_extent(archive: zipfile.ZipFile, name: str) -> None:
    for member in archive.namelist():
        if member == "content.xml" or re.search(r"worksheets/[^/]+\.xml$", member):
            extents = _ods_extents if member == "content.xml" else _xlsx_extents
            for rows, columns, filled in extents(_pieces(archive, member)):
                if rows * columns > max(MAX_EMPTY_CELLS + filled, 10 * filled):
                    raise StanceMoEError(
                        f"{name} has a sheet that reaches row {rows:,} and column {columns:,} with only {filled:,} "
                        f"filled cells; the limit is {MAX_EMPTY_CELLS:,} empty ones.\n"
                        "Delete the stray cells far from the table. Ctrl+End goes to the last."
                    )


def _pieces(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """The member's XML in pieces that cut no tag."""
    rest = b""
    with archive.open(member) as handle:
        while piece := handle.read(1 << 22):
            piece, opening, after = (rest + piece).rpartition(b"<")
            rest = opening + after[:100_000]
            yield piece
    yield rest


def _xlsx_extents(pieces: Iterator[bytes]) -> Iterator[tuple[int, int, int]]:
    rows = columns = filled = 0
    for piece in pieces:
        if cells := _XLSX_CELL.findall(piece):
            letters, numbers = map(set, zip(*cells, strict=True))
            last = max(letters, key=lambda column: (len(column), column))
            columns = max(columns, sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last))))
            rows, filled = max(rows, *map(int, numbers)), filled + len(cells)
    yield rows, columns, filled


def _ods_extents(pieces: Iterator[bytes]) -> Iterator[tuple[int, int, int]]:
    row = column = rows = columns = filled = 0
    for tag, attributes in (found for piece in pieces for found in _ODS_TAG.findall(piece)):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
        if tag == b"table":
            yield rows, columns, filled
            row = rows = columns = filled = 0
        elif tag == b"table-row":
            row, column = row + repeats, 0
        else:
            column += repeats
            if b"value-type" in attributes:
                rows, columns, filled = row, max(columns, column), filled + 1
    yield rows, columns, filled
