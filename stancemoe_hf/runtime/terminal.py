"""Results as tables for a terminal."""

from collections.abc import Sequence
from typing import Any


def describe(scores: dict[str, Any]) -> str:
    """The result of `metrics.score`, in percent."""

    def cell(row: dict[str, Any], name: str) -> str:
        bounds = row.get("intervals", {}).get(name)
        return f"{100 * row[name]:.1f}" + (f" [{100 * bounds[0]:.1f}, {100 * bounds[1]:.1f}]" if bounds else "")

    def table(title: str, rows: dict[str, Any], count: str, names: Sequence[str]) -> str:
        body = [[key, str(row[count]), *(cell(row, name) for name in names)] for key, row in rows.items()]
        return align([[title, "rows", *names], *body])

    names, labels = list(scores["intervals"]), list(scores["per_class"])
    tables = [
        table("[95% interval]", {"overall (macro)": scores}, "rows", names),
        table("label", scores["per_class"], "support", ("precision", "recall", "f1")),
        align(
            [
                ["true \\ predicted", *labels],
                *([x, *map(str, r)] for x, r in zip(labels, scores["confusion"], strict=True)),
            ]
        ),
    ]
    if "by_target" in scores:
        tables.append(table("target", scores["by_target"], "rows", names))
    return "\n\n".join(tables)


def align(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, the others to the right. Control characters become spaces."""
    rows = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )
