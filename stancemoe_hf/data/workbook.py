"""XLSX workbooks."""

import zipfile
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..model.errors import StanceMoEError
from .columns import HEADER_SEARCH_ROWS, count_filled, count_names, find_header
from .table import MAX_UNPACKED_BYTES, Row, Table, as_text


def read_workbook(path: Path, expected: Collection[str]) -> Table:
    """The first visible sheet among those whose header has the most column names that we look for."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise StanceMoEError(
                f"{path.name} unpacks to {unpacked:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}. Save it as CSV."
            )
        with CalamineWorkbook.from_path(path) as book:
            visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible]
            sheets = [sheet for sheet in loaded if sheet.start is not None]
    except (zipfile.BadZipFile, CalamineError) as error:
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


def _read_sheet(sheet: Any, name: str, expected: Collection[str]) -> Table:
    rows: Iterator[Row] = (Row(n, [_value(cell) for cell in cells]) for n, cells in enumerate(sheet.iter_rows(), 1))
    rows = (row for row in rows if count_filled(row.cells))
    head = list(islice(rows, HEADER_SEARCH_ROWS))
    if not head:
        return Table(name, [], rows)
    start = find_header([row.cells for row in head], expected)
    notices = [f"{name}: the header is in row {head[start].number}; the rows above it are left out."] if start else []
    return Table(name, [as_text(cell) for cell in head[start].values], chain(head[start + 1 :], rows), notices=notices)


def _value(cell: Any) -> Any:
    """A workbook stores every number as a float, and shows 7.0 as 7. Digits that the float lacks are zeros there."""
    return int(Decimal(repr(cell))) if isinstance(cell, float) and cell.is_integer() else cell
