"""Linear effects of a corpus's own columns on a stance, corrected by a checked sample."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from ..data import USUAL_COLUMNS, Columns, Source
from ..data.spelling import usual_spellings
from ..model.errors import StanceMoEError
from ..stats.prediction_powered import MIN_CHECKED, coefficients, inverse_gram
from .estimation.checked import read_checked
from .estimation.export import write_export
from .estimation.inputs import Inputs
from .estimation.results import Results, destination, figure, listed
from .estimation.variables import Variable, as_numbers

logger = logging.getLogger(__name__)

MAX_TERMS = 60
CHECKED_PER_TERM = 3  # the fewest


def regress(
    predictions: Source,
    checked: Source | Sequence[Source],
    label: str,
    on: str | Sequence[str],
    *,
    weight: str | None = None,
    cluster: str | None = None,
    model: str | Path | None = None,
    subset: bool = False,
    assume_unseen: bool = False,
    output: str | Path | None = None,
    export: str | Path | None = None,
    overwrite: bool = False,
    columns: Columns = USUAL_COLUMNS,
) -> Results:
    """Each `term`'s effect on the probability of `label`: its `estimate`, with a 95% interval from `low` to `high`.

    The terms are `intercept`, each column of numbers in `on`, and `column=value` for each value but the first of any
    other column. The figures are None for a term that the checked posts say nothing about.
    `model` is needed only if it was trained on checked posts on another computer. Other options are as for `shares`.
    """
    on, sheets = list(dict.fromkeys(listed(on))), listed(checked)
    if not on or not sheets:
        raise StanceMoEError("A regression needs columns with --on, and a coded sheet with --checked.")
    table_file, export_file = (destination(name, [predictions, *sheets], overwrite) for name in (output, export))
    inputs = Inputs(model, predictions, on, "--on", weight, cluster, subset, columns, assume_unseen=assume_unseen)
    source = read_checked(inputs, sheets)
    if (name := usual_spellings([str(label)], source.labels)[str(label)]) not in source.labels:
        raise StanceMoEError(f"--label is {label!r}, but the labels are {', '.join(source.labels)}. Give one of them.")
    source.check_random(np.zeros(len(source.corpus.scores), dtype=int))

    variables = source.reading.variables
    numbers = [as_numbers(variable) for variable in variables]
    complete = source.corpus.weights > 0
    for variable, values in zip(variables, numbers, strict=True):
        filled = np.array([bool(x) for x in variable.values])[variable.codes] if values is None else ~np.isnan(values)
        if not (complete := complete & filled).any():
            raise StanceMoEError(f"No row has a value in every column of --on. Check {variable.name!r}.")
        if not filled.all():
            logger.warning(f"Left out {(~filled).sum():,} row(s) with no value in {variable.name!r}.")
    rows, place = np.flatnonzero(complete), [source.labels.index(name)]
    corpus = source.corpus.take(rows)
    corpus = replace(corpus, scores=corpus.scores[:, place], answers=corpus.answers[:, place])
    terms, design, baselines = _design(variables, numbers, rows)
    _check_separable(terms, design, corpus.weights)
    if len(corpus.checked) < max(CHECKED_PER_TERM * len(terms), MIN_CHECKED):
        raise StanceMoEError(
            f"{len(corpus.checked):,} checked posts are too few for {len(terms)} terms. Code at least "
            f"{CHECKED_PER_TERM * len(terms)}, and far more for useful intervals, or give --on fewer columns or values."
        )

    found = [[figure(own[0]) for own in fit.interval] for fit in coefficients(corpus, design)]
    results = Results(
        (
            {"term": term, "estimate": x, "low": low, "high": high}
            for term, (x, low, high) in zip(terms, found, strict=True)
        ),
        f"{source.describe(inputs)} The effects are those of a linear probability model of {name}, fitted to "
        f"{len(rows):,} posts{baselines}. The 95% intervals treat the corpus as a sample of such posts, and rest on "
        "robust standard errors with a small-sample correction.",
    )
    if lacking := [row["term"] for row in results if row["estimate"] is None]:
        logger.warning(
            f"Too few checked posts bear on {len(lacking)} term(s), the first {lacking[0][:60]!r}. "
            "Merge rare values, or draw more posts with `stancemoe sample --by`."
        )
    if table_file:
        results.save(table_file)
    if export_file:
        write_export(export_file, source, variables, name)
    return results


def _design(
    variables: list[Variable], numbers: list[NDArray | None], rows: NDArray
) -> tuple[list[str], csr_array, str]:
    """The terms, their columns, and words for the values that the others are compared with."""
    terms, parts, baselines = ["intercept"], [csr_array(np.ones((len(rows), 1)))], []
    for variable, values in zip(variables, numbers, strict=True):
        if values is not None:
            terms.append(variable.name)
            parts.append(csr_array(values[rows, None]))
            continue
        kept = variable.take(rows)
        if len(terms) + len(kept.values) - 1 > MAX_TERMS or len(kept.values) == 1:
            raise StanceMoEError(
                f"{variable.name!r} is not all numbers, and has {len(kept.values):,} different value(s), such as "
                f"{max(kept.values)[:40]!r}. A regression takes 2 to {MAX_TERMS} terms. "
                "Mend, merge or leave out that column."
            )
        kept = kept.recoded(kept.values)
        terms += [f"{kept.name}={value}" for value in kept.values[1:]]
        parts.append(csr_array((np.ones(len(rows)), kept.codes, np.arange(len(rows) + 1)))[:, 1:])
        baselines.append(f"{kept.name}={kept.values[0]}")
    return terms, hstack(parts, "csr"), f", with {' and '.join(baselines)} as the baseline" * bool(baselines)


def _check_separable(terms: list[str], design: csr_array, weights: NDArray) -> None:
    kept = (inverse_gram(design, weights) @ (design.T @ design.multiply(weights[:, None])).toarray()).diagonal()
    if tangled := [term for term, share in zip(terms, kept, strict=True) if abs(share - 1) > 1e-4]:
        raise StanceMoEError(
            f"The effects of {', '.join(map(repr, tangled[:5]))} cannot be told apart: a column is constant, or "
            "follows from the others. Leave one out of --on."
        )
