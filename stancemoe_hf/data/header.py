"""Which row names the columns, if any does."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import islice

from .table import Table

# In order of preference. Two columns named in the same group leave the choice to the user.
USUAL_NAMES = {
    "text": (
        "text",
        "tweet tweets tweettext fulltext selftext posttext commenttext sentence argument",
        "texts post posts comment comments body content message quote",
    ),
    "label": ("label labels stance stancelabel goldlabel gold", "class prediction sentiment"),
    "target": ("target", "topic"),
}
HEADER_SEARCH_ROWS = 30

_USUAL = {name for groups in USUAL_NAMES.values() for group in groups for name in group.split()}


def name_key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def shape(cell: str) -> str:
    """Equal for cells that differ only in their numbers, as two ids or two dates do."""
    return re.sub(r"\d+", "0", cell.strip())


def count_names(cells: Sequence[str], expected: Collection[str]) -> int:
    """How many usual or expected column names stand in this row."""
    return len({name_key(cell) for cell in cells if len(cell) < 1000} & (_USUAL | set(map(name_key, expected))))


def count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The index of the header among a table's first rows, which may begin with a title or empty rows."""
    names = [count_names(row, expected) for row in rows]
    filled = [count_filled(row) for row in rows]
    best = 0
    for index in range(1, len(rows)):
        more_like_a_header = (names[index], min(filled[index], 2)) > (names[best], min(filled[best], 2))
        # A data row may hold such words ("post", "text"), but is no wider than the header above it.
        below_a_title = filled[index] > filled[best] or filled[best] == 1 or (names[index] >= 2 and not names[best])
        # In one column, only a gap tells a title of several lines from posts.
        among_posts = filled[index] == 1 and filled[index - 1] and sum(map(bool, filled[:index])) > 1
        if more_like_a_header and below_a_title and not among_posts:
            best = index
    return best


def drop_further_headers(table: Table) -> None:
    """Survey tools write the questions under the column names, and below those the columns' settings as JSON."""
    count = 0
    for number, row in enumerate(table.sample[:2], 1):
        cells = [(name, cell) for name, cell in zip(table.columns, row.cells, strict=True) if cell.strip()]
        repeats = sum(name_key(name) == name_key(cell[:200]) and not name.isdecimal() for name, cell in cells)
        settings = len(cells) > 1 and all(_is_object(cell) for _, cell in cells)
        if (number == 1 and repeats > 1) or (settings and not _has_objects_below(table)):
            count = number
    if count:
        last = table.sample[count - 1].number
        table.rows = islice(table.rows, count, None)
        table.notices.append(f"{table.name}: the header goes on to row {last}; the posts are read from below it.")


def _is_object(cell: str) -> bool:
    return cell.startswith("{") and cell.endswith("}")


def _has_objects_below(table: Table) -> bool:
    return len(table.sample) < 3 or all(map(_is_object, filter(None, table.sample[2].cells)))


def lacks_header(table: Table) -> bool:
    """Whether the first row holds a phrase, and beside it a cell like those below, such as a label or a date."""
    if _surely_named(table):
        return False
    # A column may well be named by a number, but hardly by one of its own labels.
    words = 1 if any(not table.columns[index].isdecimal() for index in _like_cells(table)) else 2
    return bool(_like_cells(table)) and any(len(name.split()) > words for name in table.columns)


def may_be_a_post(table: Table, index: int) -> bool:
    """Whether a column's name could be the first post of a file without a header."""
    name = table.columns[index]
    if name_key(name) in _USUAL or _surely_named(table):
        return False
    name_like = re.fullmatch(r"[\w.:-]+" if len(table.columns) == 1 else r"[\w.:-]+( [\w.:-]+)?", name.strip())
    return not name_like or len(name.encode(errors="replace")) > 40 or bool(_like_cells(table))


def _surely_named(table: Table) -> bool:
    usual = {index for index, name in enumerate(table.columns) if name_key(name) in _USUAL}
    return table.keyed or bool(usual and usual - _like_cells(table))


def _like_cells(table: Table) -> set[int]:
    """The columns whose name could be one of their own cells."""
    rows = [cells for row in table.sample if (cells := row.cells) != table.columns]
    names = [shape(name) for name in table.columns]
    return {i for i, name in enumerate(names) if name and any(shape(cells[i][:200]) == name for cells in rows)}
