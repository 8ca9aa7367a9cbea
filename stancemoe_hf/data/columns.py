"""Which columns hold the posts, labels, coders, targets and groups."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..model.errors import StanceMoEError
from .header import USUAL_NAMES, count_names, lacks_header, name_key
from .nested import follow, narrowed
from .roles import check_cells, dotted_names, misfit
from .table import Row, Table

# Beside one of these, `topic` may be only a broad heading.
_QUESTIONS = {"question", "claim", "motion", "proposition"}
_ADD_A_HEADER = "add a first row that names the columns, such as text,label"


@dataclass(frozen=True)
class Columns:
    """The column options. A column left as None is looked for under its usual names; a group or coder never is.

    Several coders are several `label` columns, or a `coder` column with one row for each vote.
    `target=""` says that no column holds targets, whatever its name.
    """

    text: str | None = None
    label: str | Sequence[str] | None = None
    target: str | None = None
    group: str | None = None
    encoding: str | None = None
    coder: str | None = None

    def __post_init__(self) -> None:
        names = self.label_names
        object.__setattr__(self, "label", tuple(names) if len(names) > 1 else next(iter(names), None))
        if len(names) > 1 and self.coder:
            raise StanceMoEError("Give either --label-column once for each coder, or --coder-column, not both.")

    @property
    def label_names(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    def for_config(self) -> dict[str, str]:
        """The names that a model remembers. Several label columns may be named after their coders, so those are not."""
        names = {role: getattr(self, role) for role in ("text", "label", "target", "coder")}
        return {role: name for role, name in names.items() if isinstance(name, str)}

    @property
    def names(self) -> list[str]:
        return [name for name in (self.text, *self.label_names, self.target, self.group, self.coder) if name]


USUAL_COLUMNS = Columns()


def find_column(table: Table, name: str, flag: str | None = None) -> int:
    """The index of the column called `name`, whatever its letter case and spaces. Call it before the walk.

    A dotted name reaches a nested field, which is added to the table as its last column.
    """
    found = _named(table, name) or _reach(table, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise StanceMoEError(f"{table.name} has {len(found)} columns called {name!r}. Rename all but one.")
    raise StanceMoEError(
        f"{table.name} has no column {name!r}. Its columns are {_listed(table.columns)}."
        + dotted_names(table, "text")
        + (f" Name one with {flag}." if flag else "")
    )


def choose_columns(
    table: Table, columns: Columns, roles: Collection[str], trained_on: Columns | None = None
) -> dict[str, int]:
    """The column index of each of `roles` (text, label, target, group). A target or group may be absent.

    With the label come the roles `coder`, or `label 2` and so on, if there are several coders.
    Call it before the walk, which then checks the cells of these columns.
    """
    if lacks_header(table):
        raise StanceMoEError(
            f"{table.name} seems to have no header: its first row, {_listed(table.columns, 4)}, is like those below.\n"
            f"To read it, {_ADD_A_HEADER}. If that row is the header, rename the column of posts to text."
        )
    trained_on = trained_on or USUAL_COLUMNS
    named = {role: getattr(columns, role) for role in ("text", "target", "group") if role in roles}
    if "label" in roles:
        named |= _label_roles(table, columns, trained_on)
    for role in ("text", "coder"):
        _split_rows(table, named.get(role) or "", keep_nested=role == "coder")
    chosen = {role: find_column(table, name, f"--{_option(role)}-column") for role, name in named.items() if name}
    own = [index for role, index in chosen.items() if _option(role) in ("text", "label", "coder")]
    if repeated := [role for role, index in chosen.items() if own.count(index) > 1]:
        first, second = (f"--{_option(role)}-column" for role in repeated[:2])
        raise StanceMoEError(f"{first} and {second} name the same column. Name two different ones.")
    for role, index in chosen.items():
        if role != "group":
            check_cells(table, index, _option(role))
    for role in USUAL_NAMES:
        if role in roles and role not in chosen and named.get(role) != "":
            taken = {index for other, index in chosen.items() if other != "group"}
            if (found := _guess(table, role, taken, getattr(trained_on, role))) is not None:
                chosen[role] = found
                check_cells(table, found, role)
    order = ["text", "label", "coder", "target", "group"]
    return {role: chosen[role] for role in sorted(chosen, key=lambda role: order.index(_option(role)))}


def usual_columns(table: Table, role: str) -> list[int]:
    """The columns that have a usual name for `role`, the best first."""
    return [index for rank in _ranks(table, role) for index in rank]


def _ranks(table: Table, role: str) -> list[list[int]]:
    keys = [name_key(name) for name in table.columns]
    return [[index for index, key in enumerate(keys) if key in group.split()] for group in USUAL_NAMES[role]]


def describe_choice(table: Table, chosen: dict[str, int]) -> str:
    return f"{table.name}: " + ", ".join(f"{_option(role)} column {table.columns[i]!r}" for role, i in chosen.items())


def _option(role: str) -> str:
    return role.split()[0]


def _label_roles(table: Table, columns: Columns, trained_on: Columns) -> dict[str, str | None]:
    """The coders that the options name, or else those of the training data if this table has them too."""
    names, coder = columns.label_names, columns.coder
    if not names and {"label", "sample_draw"} <= set(table.columns):  # A sheet from `sample`, whatever else it holds.
        names = ["label"]
    if not names and not coder:
        if len(trained_on.label_names) > 1 and all(_holds(table, name) for name in trained_on.label_names):
            names = trained_on.label_names
        elif trained_on.coder and _holds(table, trained_on.coder):
            coder = trained_on.coder
    return {"coder": coder} | {f"label {n}" if n > 1 else "label": name for n, name in enumerate(names, 1)}


def _guess(table: Table, role: str, taken: set[int], remembered: Any) -> int | None:
    """The column of the training data's name, or the one with the best usual name that looks like its role."""
    ranks = _ranks(table, role)
    if isinstance(remembered, str) and remembered:
        known = _named(table, remembered) or (_reach(table, remembered) if _holds(table, remembered) else [])
        if len(known) == 1 and known[0] not in taken and not (role == "text" and misfit(table, known[0], role)):
            return known[0]
        ranks.insert(0, known)
    if role == "target" and ranks[-1]:
        ranks[-1] += [index for index, name in enumerate(table.columns) if name_key(name) in _QUESTIONS]
    doubts: dict[str, str] = {}
    for rank in ranks:
        kinds = {index: misfit(table, index, role) for index in rank if index not in taken}
        doubts |= {table.columns[index]: kind for index, kind in kinds.items() if kind}
        if found := [index for index, kind in kinds.items() if not kind]:
            break
    if len(found) == 1:
        table.notices += [f"{table.name}: {name!r} holds {x}, so it is not the {role}." for name, x in doubts.items()]
        return found[0]
    if not found and not doubts and role == "target":
        return None
    if found:
        cause = f"could be {' or '.join(repr(table.columns[index]) for index in found)}"
    else:
        cause = " and ".join(f"cannot be {name!r}, which holds {x}" for name, x in doubts.items())
    unnamed = not cause and not table.keyed and not count_names(table.columns, ())
    raise StanceMoEError(
        f"The {role} column of {table.name} {cause or 'has no usual name'}. Name it with --{role}-column"
        + (", or add --no-target-column." if role == "target" else ".")
        + f"\nThe header row holds {_listed(table.columns)}.{dotted_names(table, role)}"
        + (f" If that is a post, the file has no header: {_ADD_A_HEADER}." if unnamed else "")
    )


def _named(table: Table, name: str) -> list[int]:
    exact = [index for index, column in enumerate(table.columns) if column == name]
    return exact or [index for index, column in enumerate(table.columns) if name_key(column) == name_key(name)]


def _path(table: Table, name: str) -> tuple[int, list[str]] | None:
    """The column in which a dotted name begins, and its steps from there."""
    steps = name.split(".")
    for cut in range(len(steps) - 1, 0, -1):
        for index in _named(table, ".".join(steps[:cut])):
            return index, steps[cut:]
    return None


def _holds(table: Table, name: str) -> bool:
    path = _path(table, name)
    return bool(_named(table, name) or (path and any(follow(row.values[path[0]], path[1]) for row in table.sample)))


def _reach(table: Table, name: str) -> list[int]:
    path = _path(table, name)
    if path is None:
        return []
    missing = StanceMoEError(f"No row of {table.name} has the field {name!r}.{dotted_names(table, 'text')}")

    def widened(rows: Iterator[Row], index: int, steps: list[str]) -> Iterator[Row]:
        seen = False
        for row in rows:
            found = follow(row.values[index], steps)
            seen = seen or bool(found)
            yield Row(row.number, [*row.values, found if len(found) > 1 else next(iter(found), None)])
        if not seen:
            raise missing

    table.rows = widened(table.rows, *path)
    table.columns = [*table.columns, name]
    return [len(table.columns) - 1]


def _split_rows(table: Table, name: str, keep_nested: bool) -> None:
    """Give each record on the path a row of its own, as for the posts of a page or the votes on a post."""

    def split(rows: Iterator[Row], index: int, steps: list[str]) -> Iterator[Row]:
        added = 0
        for row in rows:
            parts, values = narrowed(row.values[index], steps), row.values
            if len(parts) > 1 and not keep_nested:  # Else every post would carry a copy of its whole page.
                values = [None if isinstance(value, list | dict) else value for value in values]
            added += len(parts) - 1
            yield from (Row(row.number, [*values[:index], part, *values[index + 1 :]]) for part in parts)
        if added and not keep_nested:
            table.notices.append(
                f"{table.name}: a row holds several posts in {name!r}. Each is read as a row of its own, "
                "without the other lists and objects of that row."
            )

    if not _named(table, name) and (path := _path(table, name)):
        table.rows = split(table.rows, *path)


def _listed(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(repr(name if len(name) <= 40 else name[:40] + "…") for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
