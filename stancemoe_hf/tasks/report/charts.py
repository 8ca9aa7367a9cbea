"""Figures, drawn without pyplot so that they need no display and leave a user's own plots alone."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...stats.metrics import reliability
from ...store.run_record import FoldResult, Scored

CURVES = {"loss": "Training loss", "eval_loss": "Validation loss", "eval_f1": "Validation macro-F1"}


def learning_curve(points: Sequence[dict[str, float]]) -> str:
    figure, axes = _figure("Labelled posts", "Out-of-fold macro-F1")
    axes.plot(*np.array(sorted((point["labels"], point["f1"]) for point in points)).T, marker="o", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _embedded(figure)


def epoch_curves(results: Sequence[FoldResult]) -> dict[str, str]:
    """For each measure that the folds recorded, an image with a line for each fold."""
    images = {}
    for key, title in CURVES.items():
        lines = [[(step["epoch"], step[key]) for step in result.history if key in step] for result in results]
        if not any(lines):
            continue
        figure, axes = _figure("Epoch", title)
        for fold, line in enumerate(lines):
            axes.plot(*np.reshape(line, (-1, 2)).T, marker="o", markersize=3, label=f"Fold {fold}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if key == "eval_f1":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if key == "loss" and 1 < len(lines) <= 10:  # past ten, the colours repeat
            axes.legend(frameon=False, fontsize="small", ncols=1 + len(lines) // 6)
        images[title] = _embedded(figure)
    return images


def reliability_plot(splits: dict[str, Scored]) -> str:
    figure, axes = _figure("Score", "Share that is right")
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", linewidth=1)
    for name, scored in splits.items():
        counts, confidence, accuracy = reliability(scored.gold, scored.probabilities)
        axes.plot(confidence, accuracy, linewidth=1, label=name)
        axes.scatter(confidence, accuracy, s=6 + 200 * counts / counts.sum())
    axes.legend(frameon=False, fontsize="small")
    return _embedded(figure)


def _figure(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((3.6, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
