"""Lists and objects inside cells, and the dotted names that reach into them."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

_WRITTEN_OUT = re.compile(r"""\[\]$|[\[{]\s*["'{]""")
_LONGEST_PYTHON_LITERAL = 100_000  # Its parser needs a hundred times the text's memory.


def unpacked(value: Any) -> Any:
    """The list or object that a cell holds, also one that was written out as JSON or by pandas. Else the cell."""
    if not isinstance(value, str):
        return value.tolist() if getattr(value, "ndim", 0) else value
    if not _WRITTEN_OUT.match(value):
        return value
    for parse in (json.loads, ast.literal_eval)[: 1 + (len(value) < _LONGEST_PYTHON_LITERAL)]:
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = parse(value)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return parsed if isinstance(parsed, list | dict) else value
    return value


def plain(value: Any) -> Any:
    """A list of one is its item, an empty list is blank, and pieces of text are joined. Anything else stays."""
    items = unpacked(value)
    if not isinstance(items, list):
        return value
    if items and all(isinstance(item, str) for item in items):
        return "".join(item if item[-1:].isspace() else item + " " for item in items[:-1]) + items[-1]
    if items and all(isinstance(item, str) or _is_formatted_text(item) for item in items):
        return "".join(item if isinstance(item, str) else item["text"] for item in items)
    if len(items) > 1 or (items and isinstance(items[0], dict)):
        return value
    return plain(items[0]) if items else None


def _is_formatted_text(item: Any) -> bool:
    """Such as {"type": "bold", "text": "ferry"}. A record with an id is a post of its own."""
    return isinstance(item, dict) and isinstance(item.get("text"), str) and "type" in item and item.get("id") is None


def follow(value: Any, path: Sequence[str]) -> list[Any]:
    """All that `path` leads to. A number picks from a list; any other step is taken in each of its items."""
    if not path:
        return [] if value is None else [value]
    value = unpacked(value)
    if isinstance(value, dict):
        return follow(value.get(path[0]), path[1:])
    if not isinstance(value, list):
        return []
    if path[0].isdecimal():
        return follow(value[int(path[0])], path[1:]) if int(path[0]) < len(value) else []
    return [found for item in value for found in follow(item, path)]


def narrowed(value: Any, path: Sequence[str]) -> list[Any]:
    """Copies of `value`, one for each record on `path`, in which every list on the way holds only that record."""
    inside = unpacked(value)
    if path and isinstance(inside, dict) and path[0] in inside:
        return [inside | {path[0]: part} for part in narrowed(inside[path[0]], path[1:])]
    if path and isinstance(inside, list) and inside and not path[0].isdecimal():
        return [[part] for item in inside for part in narrowed(item, path)]
    return [value]


def leaves(value: Any, name: str, depth: int = 8) -> Iterator[tuple[str, str]]:
    """The dotted name of each string inside `value`, with the string."""
    value = unpacked(value)
    if isinstance(value, str):
        yield name, value
    elif depth and isinstance(value, list | dict):
        inside = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        for key, item in inside:
            yield from leaves(item, name if key is None else f"{name}.{key}", depth - 1)
