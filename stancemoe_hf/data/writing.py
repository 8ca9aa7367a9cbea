"""Writing a table as a stream, so that the file appears whole or not at all."""

import csv
import logging
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

from ..model.errors import StanceMoEError
from ..runtime.files import staged
from .guarding import guarded, needs_guard
from .table import as_json, as_text

__all__ = ["SHEET_ROWS", "SUFFIXES", "check_output", "distinct", "guarded", "write_cell", "write_table"]

logger = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
SHEET_ROWS = 1_048_575  # Below the header.
SHEET_CELL_CHARACTERS = 32_767
PARQUET_GROUP_ROWS = 10_000

Rows = Iterable[Sequence[Any]]


def check_output(path: Path, *, rows: int = 0, longest_cell: int = 0, suffixes: Sequence[str] = SUFFIXES) -> None:
    """Refuse now what would fail at the end of a long run."""
    suffix = path.suffix.lower()
    if path.is_dir():
        raise StanceMoEError(f"{path} is a folder. Name a file, such as {path / ('predictions' + suffixes[0])}.")
    if suffix not in suffixes:
        raise StanceMoEError(f"The name {path.name} does not say a format to write. End it in {', '.join(suffixes)}.")
    if suffix == ".xlsx" and (rows > SHEET_ROWS or longest_cell > SHEET_CELL_CHARACTERS):
        excess = f"{SHEET_ROWS:,} rows" if rows > SHEET_ROWS else f"{SHEET_CELL_CHARACTERS:,} characters a cell"
        raise StanceMoEError(f"XLSX holds at most {excess}, and this table has more. Write .csv, .jsonl or .parquet.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():  # Windows refuses this while a spreadsheet has the file open.
            path.open("r+b").close()
    except OSError as error:
        raise StanceMoEError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def write_table(
    path: str | os.PathLike[str], columns: Sequence[str], rows: Rows, types: Mapping[str, Any] | None = None
) -> None:
    """Write CSV, TSV, XLSX, JSON Lines or Parquet, by the suffix. A cell of None is blank.

    `types` gives Parquet columns their Arrow types, such as {"score": "float64"}; the others are text.
    """
    path = Path(path)
    check_output(path)
    with staged(path) as scratch:
        match path.suffix.lower():
            case ".xlsx":
                _write_workbook(scratch, path, chain([columns], rows))
            case ".jsonl":
                _write_json_lines(scratch, distinct(columns), rows)
            case ".parquet":
                _write_parquet(scratch, distinct(columns), rows, types or {})
            case _:
                _write_delimited(scratch, path, chain([columns], rows))


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number after each repeat, for formats that look a column up by its name."""
    result: dict[str, None] = {}
    for name in names:
        free, number = name, 1
        while free in result or (free != name and free in names):
            number += 1
            free = f"{name}_{number}"
        result[free] = None
    return list(result)


def _write_delimited(scratch: Path, path: Path, rows: Rows) -> None:
    count = 0
    # Without the byte-order mark, Excel garbles everything but ASCII.
    with scratch.open("w", encoding="utf-8-sig", newline="") as handle:
        writer = csv.writer(handle, delimiter="," if path.suffix.lower() == ".csv" else "\t")
        for row in rows:
            cells = list(map(as_text, row))
            if guards := sum(map(needs_guard, cells)):
                count, cells = count + guards, list(map(guarded, cells))
            writer.writerow(cells)
    if count:
        logger.warning(
            f"{path.name}: {count:,} cell(s) got an apostrophe in front, so that no spreadsheet runs them as formulas. "
            "StanceMoE takes it off on reading, but other programs do not; .xlsx, .jsonl and .parquet need none."
        )


def _write_json_lines(path: Path, columns: list[str], rows: Rows) -> None:
    # Half a character from a JSON input goes back out as the escape that it came as.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as handle:
        for row in rows:
            handle.write(as_json(dict(zip(columns, row, strict=True))) + "\n")


def _write_parquet(path: Path, columns: list[str], rows: Rows, types: Mapping[str, Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(name, types.get(name, "string")) for name in columns])
    with pq.ParquetWriter(path, schema) as writer:
        for batch in batched(rows, PARQUET_GROUP_ROWS):
            arrays = [
                cells if name in types else [None if cell is None else as_text(cell) for cell in cells]
                for name, cells in zip(columns, zip(*batch, strict=True), strict=True)
            ]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _write_workbook(scratch: Path, path: Path, rows: Rows) -> None:
    import xlsxwriter

    with (
        tempfile.TemporaryDirectory() as spool,
        scratch.open("wb") as handle,
        xlsxwriter.Workbook(handle, {"constant_memory": True, "use_zip64": True, "tmpdir": spool}) as book,
    ):
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            longest = max((len(as_text(value)) for value in row), default=0)
            if number > SHEET_ROWS or longest > SHEET_CELL_CHARACTERS:  # XlsxWriter would cut it off in silence.
                check_output(path, rows=number, longest_cell=longest)
            for column, value in enumerate(row):
                write_cell(sheet, number, column, value)


def write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    text = as_text(value)
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and abs(value) < 1e15:  # A spreadsheet keeps 15 digits of a number.
        sheet.write_number(row, column, value)
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    elif text:
        sheet.write_string(row, column, text)
