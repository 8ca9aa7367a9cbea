"""JSON and JSON Lines, through the standard parser, which alone keeps long ids and date-like text as they are."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TextIO

from ..model.errors import StanceMoEError
from .decoding import rewind
from .table import MAX_COLUMNS, MAX_UNPACKED_BYTES, Row, Table


def read_json(handle: TextIO, name: str, lines_only: bool) -> Table:
    """One record a line, or one document. The suffix does not tell: `datasets` writes the former as .json."""

    def lines() -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in enumerate(rewind(handle), 1) if line.strip())

    head = [line.strip() for _, line in islice(lines(), 2)]
    looks_like_lines = len(head) == 2 and head[0].startswith("{") and head[0].endswith("}")
    if not head or looks_like_lines or (lines_only and not head[0].startswith("[")):
        return _table(lambda: ((number, _parse(line, name, number)) for number, line in lines()), name)
    most = MAX_UNPACKED_BYTES // (1 << 20) + 1  # A compressed file does not say its size.
    if sum(map(len, islice(iter(partial(rewind(handle).read, 1 << 20), ""), most))) > MAX_UNPACKED_BYTES:
        raise StanceMoEError(f"{name} is past the limit of {MAX_UNPACKED_BYTES:,} bytes. Save it as JSON Lines.")
    records = _records(_parse(rewind(handle).read(), name, 1), name)
    return _table(lambda: enumerate(records, 1), name)


def _parse(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + text.count("\n", 0, min(error.pos, len(text) - 1))
        raise StanceMoEError(f"{name} line {line} is not valid JSON: {error.msg}. Mend or remove it.") from None
    except (RecursionError, ValueError):
        raise StanceMoEError(f"{name} holds a value too deep or a number too long to read. Remove it.") from None


def _records(document: Any, name: str) -> list[Any]:
    """A list of records, an object that wraps one, or an object of columns as pandas writes it."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and document:
        values = list(document.values())
        lists = [value for value in values if isinstance(value, list)]
        wrapped = [value for value in lists if value and isinstance(value[0], dict)]
        if len(wrapped) == 1:
            return wrapped[0]
        if not wrapped and len(lists) == len(values) and len({len(value) for value in lists}) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
        if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values) and not any(
            isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in values[0].values()
        ):
            return [{column: cells[index] for column, cells in document.items()} for index in values[0]]
        return [document]  # One record, in which a dotted name may reach the posts.
    raise StanceMoEError(f'{name} holds no table. Save a list of records: [{{"text": "…", "label": "…"}}, …].')


def _table(numbered: Callable[[], Iterable[tuple[int, Any]]], name: str) -> Table:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in numbered():
            if not isinstance(record, dict | str):
                raise StanceMoEError(f'{name} row {number} is not a record such as {{"text": "…"}}. Mend or remove it.')
            yield number, {"text": record} if isinstance(record, str) else record

    columns: dict[str, None] = {}
    for _, record in records():  # A key may first appear in the last record.
        columns.update(dict.fromkeys(record))
        if len(columns) > MAX_COLUMNS:
            break
    if not columns:
        raise StanceMoEError(f"{name} is empty.")
    return Table(name, list(columns), (Row(n, [record.get(column) for column in columns]) for n, record in records()))
