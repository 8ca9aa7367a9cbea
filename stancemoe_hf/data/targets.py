"""Keeping posts about one target from being read as posts about another."""

import re
from collections.abc import Iterator, Sequence

from ..model.errors import StanceMoEError
from .columns import USUAL_COLUMNS, Columns, usual_columns
from .roles import misfit
from .spelling import spelling_key, tidy
from .table import Row, Table

SIDE = re.compile(r"(pro|anti)[\s_-]+(\w.*)", re.IGNORECASE)


def require_target(table: Table, target: str, columns: Columns = USUAL_COLUMNS) -> None:
    """Make the walk over `table` stop at a row whose target column names anything but `target`."""
    if columns.target == "":
        return
    named = [name for name in columns.names if name != columns.target]
    usual = usual_columns(table, "target")
    found = [index for index in usual if table.columns[index] not in named and not misfit(table, index, "target")]
    fitting = {"", spelling_key(target)}

    def checked(rows: Iterator[Row]) -> Iterator[Row]:
        seen: set[str] = set()
        for row in rows:
            if (cell := row.text(found[0])) not in seen:
                if spelling_key(cell) not in fitting and cell != table.columns[found[0]]:
                    raise StanceMoEError(
                        f"{table.origin(row)} has the {table.columns[found[0]]} {tidy(cell)[:60]!r}, but every post "
                        f"would be read as about {target[:60]!r}.\nKeep only the rows about that target. If the "
                        "column means something else, rename it or add --no-target-column."
                    )
                seen.add(cell)
            yield row

    if found:
        table.rows = checked(table.rows)


def named_side(labels: Sequence[str]) -> str | None:
    """The first side that a label names, such as Ferry in Pro-Ferry."""
    return next((side[2] for label in labels if (side := SIDE.fullmatch(label))), None)
