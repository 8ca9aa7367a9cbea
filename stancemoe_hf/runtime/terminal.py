"""Results as tables for a terminal."""

from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

TARGETS_SHOWN = 20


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
    if targets := scores.get("by_target"):
        shown = largest_targets(targets)
        rest = f"\nand {len(targets) - len(shown):,} smaller targets, which the scores as JSON include"
        tables.append(table("target", shown, "rows", names) + rest * (len(shown) < len(targets)))
    return "\n\n".join(tables)


def largest_targets(by_target: dict[str, Any]) -> dict[str, Any]:
    """As many as a reader can take in, in their own order."""
    largest = set(sorted(by_target, key=lambda target: -by_target[target]["rows"])[:TARGETS_SHOWN])
    return {target: row for target, row in by_target.items() if target in largest}


def align(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, the others to the right. Control characters become spaces."""
    cells = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True, stralign="right", colalign=["left"])
