"""When two cells say the same thing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

SPREADSHEET_ERRORS = {
    "#NAME?",
    "#VALUE!",
    "#REF!",
    "#N/A",
    "#DIV/0!",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
    "#ERROR!",
}

_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
_VISIBLE = re.compile(rf"[^\s{_INVISIBLE}]")
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(0|[1-9]\d*)(?:[.,]0{1,2}|\.0+)?")
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # Between digits, a space parts two numbers.


def is_blank(cell: str) -> bool:
    return not _VISIBLE.search(cell)


def is_missing(cell: str) -> bool:
    return is_blank(cell) or cell.strip() in SPREADSHEET_ERRORS


def tidy(cell: str) -> str:
    return " ".join(re.sub(f"[{_INVISIBLE}]", "", cell).split())


def spelling_key(cell: str) -> str:
    """Equal for labels or targets that differ only in case, spaces, a final full stop, or 1 against 1.0."""
    text = unicodedata.normalize("NFKC", tidy(cell)).casefold().replace("\u2212", "-").removesuffix(".")
    number = _WHOLE_NUMBER.fullmatch(text)
    return (number[1] or "") + number[2] if number else _IDLE_SPACE.sub("", text)


def usual_spellings(cells: Sequence[str], preferred: Sequence[str] = ()) -> dict[str, str]:
    """For each cell, the `preferred` spelling of it, or else the commonest."""
    spellings = {spelling_key(cell): cell for cell in preferred}
    for cell, _ in Counter(map(tidy, cells)).most_common():
        spellings.setdefault(spelling_key(cell), cell)
    return {cell: cell if cell in preferred else spellings[spelling_key(cell)] for cell in dict.fromkeys(cells)}


def describe_merges(spellings: dict[str, str], what: str, most: int = 5) -> str | None:
    merged = list({f"{tidy(cell)[:40]!r} as {to[:40]!r}": 0 for cell, to in spellings.items() if tidy(cell) != to})
    more = f" and {len(merged) - most:,} more" if len(merged) > most else ""
    return f"Spellings of one {what} are merged: {', '.join(merged[:most])}{more}." if merged else None
