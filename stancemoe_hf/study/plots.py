"""The comparison plot and the confusion matrices."""

import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ..runtime.files import staged
from .methods import REFERENCE

# Labels are users' text, so a dollar sign must not start a formula.
STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "savefig.dpi": 150}
MARKS = {"worse": ("#D55E00", "v"), "within noise": ("#777777", "o"), "better": ("#009E73", "^")}
PLAIN = "#0072B2"
MOST_CLASSES_WITH_COUNTS = 12


def save_plots(results: dict[str, Any], folder: Path) -> None:
    rows, labels = list(results["methods"].values()), results["labels"]
    with matplotlib.rc_context(STYLE):
        figures = {"comparison": comparison(rows), "confusion": confusions(rows, labels)}
        if REFERENCE in results["methods"]:
            figures["figure2"] = confusions([results["methods"][REFERENCE]], labels)
        for name, figure in figures.items():
            with staged(folder / f"{name}.png") as scratch:
                figure.savefig(scratch, format="png")


def comparison(rows: list[dict[str, Any]]) -> Figure:
    """Each method's F1 and, beside it, the paired difference: overlapping intervals of F1 do not mean a tie."""
    tests = {place: row["against_stancemoe"] for place, row in enumerate(rows) if "against_stancemoe" in row}
    figure = Figure((9 if tests else 5.5, 1.1 + 0.27 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2 if tests else 1, sharey=True, squeeze=False)[0]
    for place, row in enumerate(rows):
        _interval(panels[0], place, row["ensemble"]["f1"], PLAIN, "s")
    panels[0].set_yticks(range(len(rows)), [row["title"] for row in rows])
    panels[0].set(xlabel="Test macro-F1 (%), 95% interval", ylim=(len(rows) - 0.5, -0.5))
    if tests:
        marks = {
            x["verdict"]: _interval(panels[1], at, x["difference"], *MARKS[x["verdict"]]) for at, x in tests.items()
        }
        panels[1].axvline(0, color="black", linewidth=0.8)
        panels[1].set(xlabel="Minus StanceMoE (points), uncorrected 95% interval")
        figure.legend(marks.values(), marks, loc="outside upper right", ncols=3, frameon=False)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#E8E8E8")
    return figure


def confusions(rows: list[dict[str, Any]], labels: list[str]) -> Figure:
    """Counts, averaged over the seeds and shaded by their share of the true label."""
    across = min(4, len(rows))
    down, side = math.ceil(len(rows) / across), min(1 + 0.4 * len(labels), 6)
    figure = Figure((1.6 + side * across, 1.4 + side * down), layout="compressed")
    names = [textwrap.fill(label, 18, max_lines=2, placeholder="…") for label in labels]
    for number, row in enumerate(rows):
        panel, matrix = figure.add_subplot(down, across, number + 1), np.array(row["confusion"])
        shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        panel.set(title=row["title"], xticks=[], yticks=[])
        if number % across == 0:
            panel.set_yticks(range(len(labels)), names)
            panel.set_ylabel("True")
        if number // across == down - 1:
            panel.set_xticks(range(len(labels)), names, rotation=40, ha="right", rotation_mode="anchor")
            panel.set_xlabel("Predicted")
        if len(labels) <= MOST_CLASSES_WITH_COUNTS:
            for (true, said), count in np.ndenumerate(matrix):
                colour = "white" if shares[true, said] > 0.6 else "black"
                panel.text(said, true, f"{count:.1f}".removesuffix(".0"), ha="center", va="center", color=colour)
    return figure


def _interval(panel: Any, place: int, score: dict[str, float], colour: str, marker: str) -> Any:
    panel.plot([100 * score["low"], 100 * score["high"]], [place, place], color=colour)
    return panel.plot(100 * score["value"], place, marker, color=colour)[0]
