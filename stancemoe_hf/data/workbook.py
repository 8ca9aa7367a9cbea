"""Workbooks: XLSX, XLS and ODS."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..model.errors import StanceMoEError
from .extent import check_extent
from .header import HEADER_SEARCH_ROWS, count_names, drop_further_headers, find_header
from .table import MAX_UNPACKED_BYTES, Row, Table, as_text, rounded_ids


def read_workbook(path: Path, expected: Collection[str]) -> Table:
    """The first visible sheet among those whose header has the most column names that we look for."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if path.suffix.lower() != ".xls":
            _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible]
            sheets = [sheet for sheet in loaded if sheet.start is not None]
    except (zipfile.BadZipFile, zlib.error, EOFError, CalamineError) as error:
        raise StanceMoEError(
            f"{path.name} is not a readable workbook ({error}). Save it again as XLSX or CSV."
        ) from None
    if not sheets:
        raise StanceMoEError(f"{path.name} is empty.")
    tables = [(sheet.name, _read_sheet(sheet, path.name, expected)) for sheet in sheets]
    sheet_name, table = max(tables, key=lambda named: count_names(named[1].columns, expected))
    if others := [repr(name) for name, _ in tables if name != sheet_name]:
        table.notices.append(
            f"{path.name}: only the sheet {sheet_name!r} is read, not {', '.join(others)}. "
            "To use another, save it as a file of its own."
        )
    return table


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise StanceMoEError(
                f"{path.name} unpacks to {unpacked:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}. Save it as CSV."
            )
        check_extent(archive, path.name)


def _read_sheet(sheet: Any, name: str, expected: Collection[str]) -> Table:
    numbered = enumerate(sheet.iter_rows(preserve_errors=True), 1)
    rows: Iterator[Row] = (Row(n, list(map(_value, cells))) for n, cells in numbered if cells.count("") < len(cells))
    rows = (row for row in rows if any(as_text(value).strip() for value in row.values))
    head = list(islice(rows, HEADER_SEARCH_ROWS))
    if not head:
        return Table(name, [], rows)
    spaced: list[Row] = []  # With an empty row in each gap, which sets a title apart.
    for row in head:
        spaced += [Row(row.number - 1, []), row] if spaced and row.number > spaced[-1].number + 1 else [row]
    header = spaced[find_header([row.cells for row in spaced], expected)]
    start = head.index(header)
    notices = [f"{name}: the header is in row {header.number}; the rows above it are left out."] if start else []

    def watched(rows: Iterator[Row]) -> Iterator[Row]:
        rounded: set[int] = set()
        for row in rows:
            rounded.update(index for index, value in enumerate(row.values) if type(value) is int and value >= 1e15)
            yield row
        notices.extend(rounded_ids(name, header.text(index)) for index in sorted(rounded))

    table = Table(name, header.cells, watched(chain(head[start + 1 :], rows)), notices=notices, keyed=False)
    drop_further_headers(table)
    return table


def _value(cell: Any) -> Any:
    """A workbook stores every number as a float, and shows 7.0 as 7. Digits that the float lacks are zeros there."""
    if isinstance(cell, float):
        return int(Decimal(repr(cell))) if cell.is_integer() else cell
    return getattr(cell, "value", cell)  # An error cell gives its text, such as #NAME?.
