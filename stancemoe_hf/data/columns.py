"""Which row is the header, and which columns hold the posts, labels, targets and groups."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..model.errors import StanceMoEError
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


@dataclass(frozen=True)
class Columns:
    """The column options. A column left as None is looked for under its usual names; a group never is.

    `target=""` says that no column holds targets, whatever its name.
    """

    text: str | None = None
    label: str | None = None
    target: str | None = None
    group: str | None = None
    encoding: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.text, self.label, self.target, self.group) if name]


USUAL_COLUMNS = Columns()


def _key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


_USUAL = {name for groups in USUAL_NAMES.values() for group in groups for name in group.split()}


def count_names(cells: Sequence[str], expected: Collection[str]) -> int:
    """How many usual or expected column names stand in this row."""
    return len({_key(cell) for cell in cells if len(cell) < 1000} & (_USUAL | {_key(name) for name in expected}))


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
        if more_like_a_header and below_a_title:
            best = index
    return best


def find_column(table: Table, name: str, flag: str | None = None) -> int:
    """The index of the column called `name`, whatever its letter case and spaces."""
    found = _named(table, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise StanceMoEError(f"{table.name} has {len(found)} columns called {name!r}. Rename all but one.")
    raise StanceMoEError(
        f"{table.name} has no column {name!r}. Its columns are {_listed(table.columns)}."
        + (f" Name one with {flag}." if flag else "")
    )


def choose_columns(
    table: Table, columns: Columns, roles: Collection[str], trained_on: Columns | None = None
) -> dict[str, int]:
    """The column index of each of `roles` (text, label, target, group). A target or group may be absent."""
    chosen = {role: find_column(table, name, f"--{role}-column") for role in roles if (name := getattr(columns, role))}
    if "text" in chosen and chosen["text"] == chosen.get("label"):
        raise StanceMoEError("--text-column and --label-column name the same column. Name two different ones.")
    taken = {index for role, index in chosen.items() if role != "group"}
    for role, groups in USUAL_NAMES.items():
        if role not in roles or role in chosen or getattr(columns, role) == "":
            continue
        remembered = getattr(trained_on, role, None)
        candidates = [_named(table, remembered)] if remembered else []
        candidates += [[i for i, name in enumerate(table.columns) if _key(name) in group.split()] for group in groups]
        found = next((free for group in candidates if (free := [i for i in group if i not in taken])), [])
        if len(found) == 1:
            chosen[role] = found[0]
            taken.add(found[0])
        elif found or role != "target":
            cause = f"could be {' or '.join(repr(table.columns[i]) for i in found)}" if found else "has no usual name"
            raise StanceMoEError(
                f"The {role} column of {table.name} {cause}. Name it with --{role}-column.\n"
                f"The header row holds {_listed(table.columns)}."
            )
    return {role: chosen[role] for role in roles if role in chosen}


def usual_columns(table: Table, role: str) -> list[int]:
    """The columns that have a usual name for `role`, the best first."""
    return [i for group in USUAL_NAMES[role] for i, name in enumerate(table.columns) if _key(name) in group.split()]


def describe_choice(table: Table, chosen: dict[str, int]) -> str:
    return f"{table.name}: " + ", ".join(f"{role} column {table.columns[index]!r}" for role, index in chosen.items())


def _named(table: Table, name: str) -> list[int]:
    exact = [index for index, column in enumerate(table.columns) if column == name]
    return exact or [index for index, column in enumerate(table.columns) if _key(column) == _key(name)]


def _listed(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(repr(name if len(name) <= 40 else name[:40] + "…") for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
