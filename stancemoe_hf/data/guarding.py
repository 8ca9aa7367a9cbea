"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula, put on and taken off again."""

import re
from collections.abc import Iterable
from typing import Any

from .table import as_text

# A cell that already begins with apostrophes gets one more, so that taking one off always gives the cell back.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"'*\s*[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?\s*")


def needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def guarded(value: Any) -> str:
    """The cell as text, with an apostrophe before anything that a spreadsheet would run as a formula."""
    text = as_text(value)
    return "'" + text if needs_guard(text) else text


def unguard(cells: list[str]) -> int:
    """Take the guards off in place, and count them."""
    found = [index for index, cell in enumerate(cells) if "'" in cell and cell[0] == "'" and needs_guard(cell)]
    for index in found:
        cells[index] = cells[index][1:]
    return len(found)


def is_guarded(cells: Iterable[str], may_be_ours: bool) -> bool:
    """Whether a file's apostrophes are guards. We leave no cell bare, though someone may have typed a few in since."""
    balance = sum(1 if cell[0] == "'" else -1 for cell in cells if needs_guard(cell))
    return balance >= (0 if may_be_ours else 2)
