"""The share of a corpus that holds each stance, overall or by group, and the differences between groups."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from ..data import USUAL_COLUMNS, Columns, Source
from ..model.errors import StanceMoEError
from ..stats import prediction_powered
from ..stats.prediction_powered import MIN_CHECKED, Interval, correlation, difference
from .estimation.checked import CheckedCorpus, read_checked
from .estimation.export import write_export
from .estimation.inputs import Inputs, Reading
from .estimation.results import Results, destination, figure, listed
from .estimation.unchecked import read_unchecked
from .estimation.variables import PERIODS, Group, Variable, as_periods, crossed, groups_of

logger = logging.getLogger(__name__)

MAX_CELLS = 1_000_000  # groups × labels², which a correction holds in memory
MAX_COMPARED_GROUPS = 60
MAX_PLOTTED_LABELS = 20
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def shares(
    model: str | Path | None,
    predictions: Source,
    by: str | Sequence[str] | None = None,
    *,
    checked: Source | Sequence[Source] | None = None,
    period: str | None = None,
    weight: str | None = None,
    cluster: str | None = None,
    differences: bool = False,
    subset: bool = False,
    assume_unseen: bool = False,
    assume_alike: bool = False,
    target: str | None = None,
    output: str | Path | None = None,
    plot: str | Path | None = None,
    export: str | Path | None = None,
    overwrite: bool = False,
    columns: Columns = USUAL_COLUMNS,
    encoding: str | None = None,
) -> Results:
    """Each label's `share` of a corpus, corrected for the model's errors, with a 95% interval from `low` to `high`.

    Each row also has `label`, `counted` (the share that counting labels gives), `posts` and, with `by`, `group`.
    The three figures are None where they cannot be given. docs/estimates.md explains the options.

    Args:
        model: the folder of the model that made the predictions. With `checked` it may be None.
        predictions: what `predict` wrote or, with no model, any classifier's score_<label> or predicted_label columns.
        by: columns that divide the corpus.
        checked: coded sheets from `sample`. Without them the corpus must be like the model's labelled posts.
        period: day, week, month or year, to bin a column of dates.
        weight, cluster: columns that weigh the posts, and that mark those which belong together.
        differences: give the `difference` between each `group` and each earlier one, `versus`, in place of the shares.
        subset: the predictions are meant to hold only some of the corpus's rows.
        assume_unseen: the model was not trained on checked posts, though its run record is not here to show that.
        assume_alike: take the corpus to be like the labelled posts, without a test.
        target: the one target of all rows, for a model that has several.
        output, plot, export: files for the results, a figure of the shares, and the data for other programs.
    """
    by, sheets = [name for name in listed(by) if name], listed(checked)
    if period is not None and period not in PERIODS:
        raise StanceMoEError(f"--period is {period!r}. Give one of {', '.join(PERIODS)}.")
    if differences and not (by or period):
        raise StanceMoEError("--differences compares groups. Name their column with --by.")
    if export is not None and not sheets:
        raise StanceMoEError("--export writes a checked sample with its corpus. Give the sheet with --checked.")
    sources = [predictions, *sheets]
    table_file, export_file = (destination(name, sources, overwrite) for name in (output, export))
    plot_file = destination(plot, sources, overwrite, PLOT_SUFFIXES)
    columns = replace(columns, encoding=encoding or columns.encoding)
    inputs = Inputs(model, predictions, by, "--by", weight, cluster, subset, columns, bool(period), assume_unseen)

    source = read_checked(inputs, sheets) if sheets else read_unchecked(inputs, target)
    reading, labels = source.reading, source.labels
    variables, dates = _with_period(reading, period)
    groups = groups_of(variables, len(reading.weights), max(1, MAX_CELLS // len(labels) ** 2))
    if differences and not 2 <= len(groups) <= MAX_COMPARED_GROUPS:
        raise StanceMoEError(
            f"--differences compares 2 to {MAX_COMPARED_GROUPS} groups, and --by makes {len(groups):,}. Choose another."
        )
    if plot_file and len(labels) > MAX_PLOTTED_LABELS:
        raise StanceMoEError(f"A plot shows at most {MAX_PLOTTED_LABELS} labels. Leave out --plot.")

    fits, extra = [], [dict[str, int]()] * len(groups)
    if isinstance(source, CheckedCorpus):
        source.check_random(crossed(variables, len(reading.weights)))
        fits = prediction_powered.shares(source.corpus, [group.rows for group in groups], beyond_corpus=differences)
        figures = np.array([fit.interval for fit in fits])
        extra = [{"checked": int((~np.isnan(source.corpus.answers[group.rows, 0])).sum())} for group in groups]
        if lacking := int(np.isnan(figures[:, 0, 0]).sum()):
            logger.warning(
                f"{lacking:,} group(s) get no estimate, which takes {MIN_CHECKED} checked "
                f"{'clusters' if cluster else 'posts'}. Use coarser groups, or draw more with `stancemoe sample --by`."
            )
        about = "treat the corpus as a sample of such posts" if differences or cluster else "are for this corpus"
        methods = f"{source.describe(inputs)} The 95% intervals {about}, and have a small-sample correction."
        if export_file:
            write_export(export_file, source, variables)
    else:
        figures, methods = source.shares(groups, assume_alike), source.describe()
        if np.isnan(figures).all():
            methods = "Only the shares of predicted labels are given. They are not corrected for the model's errors."

    if differences:
        rows = _difference_rows(labels, groups, [Interval(*own) for own in figures], fits)
        methods += " Differences have Newcombe's intervals, with no correction for multiple comparisons."
    else:
        rows = []
        for group, own, more in zip(groups, figures, extra, strict=True):
            rows += _share_rows(reading, labels, variables, group, Interval(*own), more)
    results = Results(rows, methods)
    if table_file:
        results.save(table_file)
    if plot_file and np.isnan(figures).all():
        logger.warning(f"There are no corrected shares to draw, so {plot_file} is not written.")
    elif plot_file:
        from .estimation.plot import save_plot

        save_plot(plot_file, labels, [variable.name for variable in variables], groups, figures, dates)
    return results


def _with_period(reading: Reading, period: str | None) -> tuple[list[Variable], tuple[int, str] | None]:
    """The variables with their dates binned, and where those stand. A file's only dates need not be named."""
    variables = list(reading.variables)
    if period is None:
        return variables, None
    for place, variable in enumerate(variables):
        if (binned := as_periods(variable, period)) is not None:
            return [*variables[:place], binned, *variables[place + 1 :]], (place, period)
    found = [binned for variable in reading.dates if (binned := as_periods(variable, period)) is not None]
    if len(found) != 1:
        raise StanceMoEError(
            "--period needs one column of dates. Name it with --by, and write all in one form, such as 2024-08-02."
        )
    return [*variables, found[0]], (len(variables), period)


def _share_rows(
    reading: Reading, labels: list[str], variables: list[Variable], group: Group, found: Interval, more: dict[str, int]
) -> list[dict[str, Any]]:
    weights = reading.weights[group.rows]
    counted = np.bincount(reading.predictions.predicted[group.rows], weights, len(labels)) / (weights.sum() or np.nan)
    named = {"group": group.name} if variables else {}
    if len(variables) > 1:
        named |= {f"group_{variable.name}": value for variable, value in zip(variables, group.values, strict=True)}
    figures = {"share": found.estimate, "low": found.low, "high": found.high, "counted": counted}
    return [
        {
            **named,
            "label": label,
            **{x: figure(own[place]) for x, own in figures.items()},
            "posts": len(weights),
            **more,
        }
        for place, label in enumerate(labels)
    ]


def _difference_rows(
    labels: list[str], groups: list[Group], found: list[Interval], fits: list[prediction_powered.Coefficient]
) -> list[dict[str, Any]]:
    rows = []
    for earlier, later in combinations(range(len(groups)), 2):
        gap = difference(found[later], found[earlier], correlation(fits[later], fits[earlier]) if fits else 0)
        rows += [
            {"group": groups[later].name, "versus": groups[earlier].name, "label": label}
            | {name: figure(own[place]) for name, own in zip(("difference", "low", "high"), gap, strict=True)}
            for place, label in enumerate(labels)
        ]
    return rows
