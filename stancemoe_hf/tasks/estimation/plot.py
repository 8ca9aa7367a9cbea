"""Shares with their intervals: bars for a corpus, points for groups, and lines with bands for periods."""

import math
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from ...runtime.files import staged
from ...runtime.overwriting import remember
from .variables import Group, first_day

MAX_TICKS = 20
LEVEL_CHARACTERS = 60  # of names that fit side by side
MAX_PANELS = 12
TITLE = "Corrected share, with its 95% interval"


def save_plot(
    path: Path, labels: list[str], by: list[str], groups: list[Group], figures: NDArray, period: tuple[int, str] | None
) -> None:
    """`figures` is (groups, share low high, labels). `period` gives the place in `by` of the dates, and their unit."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):  # "$5 or $10" is no formula
        figure = Figure((8, 4.5), layout="constrained")
        panels: dict[str, list[tuple[date, int]]] = {}
        for number, group in enumerate(groups):
            if period and group.values[period[0]]:
                rest = " / ".join(value or "(blank)" for place, value in enumerate(group.values) if place != period[0])
                panels.setdefault(rest, []).append((first_day(group.values[period[0]], period[1]), number))
        if 0 < len(panels) <= MAX_PANELS:
            _periods(figure, panels, figures)
        elif by:
            _groups(figure.add_subplot(xlabel=" / ".join(by)), [group.name for group in groups], figures)
        else:
            share, low, high = figures[0]
            axes = figure.add_subplot()
            axes.bar(range(len(labels)), share, yerr=[share - low, high - share], capsize=4)
            _name_ticks(axes, labels)
        for axes in figure.axes:
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=None))
            axes.spines[["top", "right"]].set_visible(False)
        figure.supylabel(TITLE, fontsize="medium")
        if by:
            marks = [Patch(color=_colour(number)) for number in range(len(labels))]
            figure.legend(marks, labels, loc="outside right upper", frameon=False)
        with staged(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=200)
    remember(path)


def _periods(figure: Figure, panels: dict[str, list[tuple[date, int]]], figures: NDArray) -> None:
    across = 1 + (len(panels) > 3)
    down = math.ceil(len(panels) / across)
    figure.set_figheight(max(4.5, 2.1 * down))
    for place, (title, points) in enumerate(panels.items(), 1):
        first = figure.axes[0] if figure.axes else None
        axes = figure.add_subplot(down, across, place, title=title[:60], sharex=first, sharey=first)
        days, numbers = zip(*sorted(points), strict=True)
        _lines(axes, days, figures[list(numbers)])
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _groups(axes: Axes, names: list[str], figures: NDArray) -> None:
    places = np.arange(len(names))
    if len(names) > MAX_TICKS:
        _lines(axes, places, figures)
    else:
        for label, (share, low, high) in enumerate(figures.transpose(2, 1, 0)):
            beside = places + 0.4 * ((label + 0.5) / figures.shape[2] - 0.5)
            axes.errorbar(beside, share, [share - low, high - share], fmt="o", color=_colour(label))
    _name_ticks(axes, names)


def _lines(axes: Axes, places: Sequence[date] | NDArray, figures: NDArray) -> None:
    known = np.pad(~np.isnan(figures[:, 0, 0]), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]  # A band needs two points side by side.
    for label, (share, low, high) in enumerate(figures.transpose(2, 1, 0)):
        colour, at = _colour(label), np.array(places)
        axes.plot(at, share, color=colour, linewidth=1.2, marker="o", markersize=2.5)
        axes.fill_between(at, low, high, color=colour, alpha=0.18, linewidth=0)
        axes.vlines(at[alone], low[alone], high[alone], color=colour, alpha=0.4)


def _name_ticks(axes: Axes, names: list[str]) -> None:
    step = math.ceil(len(names) / MAX_TICKS)
    shown = [name[:30] or "(blank)" for name in names[::step]]
    ticks = axes.set_xticks(range(0, len(names), step), shown)
    if len(shown) * max(map(len, shown)) > LEVEL_CHARACTERS:
        for tick in ticks:
            tick.label1.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(names) - 0.5)


def _colour(label: int) -> tuple[float, float, float, float]:
    return matplotlib.colormaps["tab20"](2 * label % 20 + label // 10)
