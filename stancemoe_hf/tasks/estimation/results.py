"""Rows of results, with the words that say how they were made."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...data import Source, check_output, local_path, write_table
from ...data.writing import SUFFIXES
from ...model.errors import StanceMoEError
from ...runtime.overwriting import check_replaceable, remember


class Results(list[dict[str, Any]]):
    """A list of dicts. `methods` describes the method in sentences that can go into a paper."""

    def __init__(self, rows: Iterable[dict[str, Any]], methods: str) -> None:
        super().__init__(rows)
        self.methods = methods

    def save(self, path: Path) -> None:
        types = {
            name: "int64" if isinstance(x, int) else "float64" for name, x in self[0].items() if not isinstance(x, str)
        }
        write_table(path, list(self[0]), (list(row.values()) for row in self), types)
        remember(path)


def listed(value: Any) -> list[Any]:
    """An option that may be given once, several times or not at all."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def figure(value: float) -> float | None:
    """None stands for a figure that is withheld."""
    return None if math.isnan(value) else float(value)


def destination(
    name: str | Path | None, sources: Sequence[Source], overwrite: bool, suffixes: Sequence[str] = SUFFIXES
) -> Path | None:
    if name is None:
        return None
    path = Path(name).expanduser()
    if path.exists() and any(path.samefile(source) for source in map(local_path, sources) if source):
        raise StanceMoEError(f"{path} is an input, and would be overwritten. Name another file.")
    check_output(path, suffixes=suffixes)
    check_replaceable(path, overwrite)
    return path
