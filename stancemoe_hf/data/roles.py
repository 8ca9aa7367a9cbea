"""Whether a column looks like its role, and the checks on its cells."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..model.errors import StanceMoEError
from .nested import leaves, plain, unpacked
from .table import Row, Table, as_text

MISFIT_SHARE = 0.8
STRUCTURES = "lists or objects"

_KINDS = {
    "fractions": re.compile(r"[+-]?\d*[.,]\d*[1-9]\d*(?:e-\d+)?"),
    "numbers or dates": re.compile(r"[+-]?\d[\d\s.,:/TZeE+-]*[KkMm%]?"),
    "true or false": re.compile(r"true|false", re.IGNORECASE),
    "links or ids": re.compile(r"https?://\S+|t\d_\w+|[\da-f-]{24,}"),
}
_MISFITS = {
    "text": {*_KINDS, "token lists", STRUCTURES},
    "label": {"fractions", "links or ids", "long texts", STRUCTURES},
    "target": {*_KINDS, "token lists", STRUCTURES},
}
_FEW_LABELS = 10
_SEARCHED_ROWS = 10  # A row may be a whole page of posts.
_CUT_SHORT = re.compile(r"RT @.{100,}(?:…|\.\.\.)|.{100,}… https://t\.co/\w+", re.DOTALL)


def misfit(table: Table, index: int, role: str) -> str | None:
    """What most of a column's first cells hold, if that is not what `role` needs."""
    if len(table.columns) == 1:  # There is no other to mistake it for.
        return None
    values = [row.values[index] for row in table.sample if row.text(index).strip()]
    kinds = [kind for kind in map(_kind, values) if kind in _MISFITS[role]]
    if len(kinds) < max(2, MISFIT_SHARE * len(values)):
        return None
    kind = max(dict.fromkeys(kinds), key=kinds.count)
    few = role == "label" and kind != STRUCTURES and len(set(map(as_text, values))) <= _FEW_LABELS
    return None if few else kind


def _kind(value: Any) -> str | None:
    items = unpacked(value)
    if isinstance(plain(items), list | dict):
        return STRUCTURES
    if isinstance(items, list) and len(items) > 1 and all(isinstance(x, str) and " " not in x for x in items):
        return "token lists"
    text = as_text(plain(items)).strip()
    if len(text) > 100 and " " in text:
        return "long texts"
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(text[:500])), None)


def dotted_names(table: Table, role: str, most: int = 6) -> str:
    """A sentence that lists the nested fields which hold text, those likeliest for `role` first. Else nothing."""
    found: dict[str, set[str]] = defaultdict(set)
    for row in table.sample[:_SEARCHED_ROWS]:
        for column, value in zip(table.columns, row.values, strict=True):
            if isinstance(inside := unpacked(value), list | dict):
                for name, text in leaves(inside, column):
                    found[name].add(text)

    def promise(name: str) -> tuple[bool, int]:
        spaces = max(text.count(" ") for text in found[name])
        return len(found[name]) > 1, spaces if role == "text" else -len(found[name])

    names = sorted((name for name in found if name not in table.columns), key=promise, reverse=True)[:most]
    return f" These dotted names hold text: {', '.join(repr(name[:80]) for name in names)}." if names else ""


def check_cells(table: Table, index: int, role: str) -> None:
    """Make the walk over `table` stop at a cell that is not one post, label or target, and count posts cut short."""

    def refuse(row: Row, what: str) -> StanceMoEError:
        return StanceMoEError(
            f"{table.origin(row)} has {what} in {table.columns[index]!r}: {as_text(row.values[index])[:60]}\n"
            f"Keep one there, or name another column with --{role}-column.{hint}"
        )

    def checked(rows: Iterator[Row]) -> Iterator[Row]:
        cut = 0
        for row in rows:
            value = row.values[index]
            if role != "text" and isinstance(items := unpacked(value), list) and len(items) > 1:
                raise refuse(row, f"{len(items)} {role}s")
            if not isinstance(value, str) and isinstance(plain(unpacked(value)), list | dict):
                raise refuse(row, f"a list or object, and not one {role},")
            if role == "text" and isinstance(value, str) and len(value) < 200:
                cut += _CUT_SHORT.fullmatch(value.rstrip()) is not None
            yield row
        if cut:
            table.notices.append(
                f"{table.name}: {cut:,} post(s) are retweets or tweets that the export cut short at 140 characters, "
                "and may have lost their stance. If another column has the full text, name it with --text-column."
            )

    hint = dotted_names(table, role)
    if role in _MISFITS and misfit(table, index, role) == STRUCTURES:
        raise refuse(next(row for row in table.sample if _kind(row.values[index]) == STRUCTURES), STRUCTURES)
    table.rows = checked(table.rows)
