"""The share of a labelled corpus that holds each stance, overall or by group."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import Row, Source, Table, check_output, find_column, open_table
from ..data.posts import tidy
from ..data.writing import in_batches
from ..model.errors import StanceMoEError
from ..stats.prevalence import Correction, soften
from ..store.run_record import RunRecord

logger = logging.getLogger(__name__)

ASSUMPTION = (
    "These shares assume that each stance is expressed in the corpus, and in each group, as it is in the labelled "
    "posts, so that only the balance differs. The 95% intervals count sampling and the uncertainty of the correction, "
    "not a change of topic, period or language."
)
BATCH_ROWS = 4096
MAX_CELLS = 1_000_000  # groups × labels², which the correction holds in memory
MIN_TARGET_POSTS = 5  # of each label, for a target to get a correction of its own
MAX_PLOTTED_LABELS = 20
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def shares(
    model: str | Path,
    predictions: Source,
    by: str | None = None,
    *,
    plot: str | Path | None = None,
    encoding: str | None = None,
) -> list[dict[str, Any]]:
    """Each label's `share` of a corpus, corrected for the model's errors, with a 95% interval from `low` to `high`.

    Each row also has `label`, `counted` (the share that counting labels gives), `posts` and, with `by`, `group`.

    Args:
        model: the folder that training wrote.
        predictions: what `predict` wrote with that model.
        by: a column that divides the corpus, such as a week.
        plot: a .png, .svg or .pdf file to draw the shares in.
    """
    record = RunRecord.load(model)
    labels = record.data.labels
    correction, of_target = _corrections(record)
    if plot is not None:
        check_output(plot := Path(plot).expanduser(), suffixes=PLOT_SUFFIXES)
        if len(labels) > MAX_PLOTTED_LABELS:
            raise StanceMoEError(f"A plot shows at most {MAX_PLOTTED_LABELS} labels. Leave out --plot.")
    expected = ["predicted_label", f"score_{labels[0]}", *filter(None, [by])]
    with open_table(predictions, encoding, expected=expected) as table:
        totals = _totals(table, labels, by)
    groups = sorted(totals, key=_natural_order)
    sums, counted = np.stack([totals[group] for group in groups], 1)
    posts = counted.sum(1)
    means = sums / posts[:, None]
    estimate = correction(means, posts)
    for row, group in enumerate(groups):
        if own := of_target.get(tidy(group).casefold()):
            for values, better in zip(estimate, own(means[[row]], posts[[row]]), strict=True):
                values[row] = better[0]
    if misfits := [group for group, misfit in zip(groups, estimate.misfit, strict=True) if misfit]:
        where = f"{len(misfits):,} group(s), the first {misfits[0][:60]!r}," if by else "this corpus"
        logger.warning(
            f"The scores of {where} fit no mix of the labelled stances, so do not trust those shares. "
            "Check that this model made the predictions, and label some posts from the corpus."
        )
    columns = {"share": estimate.share, "low": estimate.low, "high": estimate.high, "counted": counted / posts[:, None]}
    rows = [
        ({"group": group} if by else {})
        | {"label": label}
        | {name: float(values[row, column]) for name, values in columns.items()}
        | {"posts": int(posts[row])}
        for row, group in enumerate(groups)
        for column, label in enumerate(labels)
    ]
    if plot is not None:
        from .report.charts import save_shares

        save_shares(Path(plot), labels, groups, estimate, by)
    return rows


def _corrections(record: RunRecord) -> tuple[Correction, dict[str, Correction]]:
    """One from all labelled posts, and one for each target that has enough, since errors differ much by target."""
    # Test rows join the out-of-fold ones: they narrow the intervals, and were scored just as the corpus was.
    parts = [part for part in (record.out_of_fold, record.test) if part is not None]
    gold = np.concatenate([part.gold for part in parts])
    sizes = np.bincount(gold, minlength=len(record.data.labels))
    if sizes.min() < 2:
        raise StanceMoEError(
            f"The model's errors on {record.data.labels[sizes.argmin()]!r} are unknown: it was judged on "
            f"{sizes.min()} such post(s). Train again with more of them."
        )
    scores, by_target = np.concatenate([part.probabilities for part in parts]), defaultdict(list)
    for row, target in enumerate(target for part in parts for target in part.posts.targets or []):
        by_target[target.casefold()].append(row)
    return Correction(gold, scores), {
        target: Correction(gold[rows], scores[rows])
        for target, rows in by_target.items()
        if np.bincount(gold[rows], minlength=len(sizes)).min() >= MIN_TARGET_POSTS
    }


def _totals(table: Table, labels: list[str], by: str | None) -> dict[str, NDArray]:
    """For each group, the sum of its softened scores over its count of each label."""
    column = None if by is None else find_column(table, by, "--by")
    totals: dict[str, NDArray] = defaultdict(lambda: np.zeros((2, len(labels))))
    for batch in in_batches(_scored_rows(table, labels), BATCH_ROWS):
        scores = np.array([values for _, values in batch])
        parts = np.stack([soften(scores), np.eye(len(labels))[scores.argmax(1)]], 1)
        for (row, _), part in zip(batch, parts, strict=True):
            totals["" if column is None else row.text(column).strip()] += part
        if len(totals) > (most := max(1, MAX_CELLS // len(labels) ** 2)):
            raise StanceMoEError(f"{table.name} has more than {most:,} groups. Give --by a coarser column.")
    if not totals:
        raise StanceMoEError(f"{table.name} has no row with scores. Give the file that `stancemoe predict` wrote.")
    return totals


def _scored_rows(table: Table, labels: list[str]) -> Iterator[tuple[Row, list[float]]]:
    names = [f"score_{label}" for label in labels]
    try:
        # The exact name comes first, since labels may differ only in what a loose match ignores.
        columns = [table.columns.index(name) if name in table.columns else find_column(table, name) for name in names]
    except StanceMoEError as error:
        raise StanceMoEError(f"{error}\nGive the file that `stancemoe predict` wrote with this model.") from None
    blanks = 0
    for row in table:
        cells = [row.text(column).strip() for column in columns]
        if not any(cells):
            blanks += 1
            continue
        try:
            scores = [float(cell.replace(",", ".")) for cell in cells]  # a spreadsheet may save decimal commas
        except ValueError:
            scores = [np.nan]
        if not (abs(sum(scores) - 1) < 1e-3 and min(scores) >= 0):
            raise StanceMoEError(
                f"The scores in {table.origin(row)} are not numbers that sum to 1: {', '.join(cells)[:80]!r}.\n"
                "Give the file that `stancemoe predict` wrote with this model, with its scores unrounded."
            )
        yield row, scores
    for notice in table.notices:
        logger.warning(notice)
    if blanks:
        logger.warning(f"Left out {blanks:,} row(s) that have no prediction.")


def _natural_order(group: str) -> list[Any]:
    """Week 2 comes before week 10."""
    parts = re.split(r"([0-9]{1,18})", group)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]
