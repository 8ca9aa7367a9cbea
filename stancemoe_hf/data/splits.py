"""Reads a run's rows and splits them so that no post is judged by a model that saw it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ..model.errors import StanceMoEError
from . import Columns, Posts, Source, read_posts
from .assignment import assign_folds, linked_rows
from .corrections import corrected, split_sheets
from .duplicates import PostIndex, name_key, post_key
from .labelled import LabelledData

__all__ = ["assign_folds", "post_keys", "read_data", "without"]
from .targets import named_side

logger = logging.getLogger(__name__)


def read_data(
    sources: Source | Sequence[Source],
    test: Source | None,
    columns: Columns,
    folds: int,
    seed: int,
    target: str | None = None,
    guess_target: bool = False,
) -> LabelledData:
    """The rows with their folds, of which there are fewer than `folds` where the rows cannot fill them."""
    if target is not None and (columns.target or not target.strip()):
        raise StanceMoEError("Give either --target with the one target of all posts, or --target-column.")
    tables, sheets = split_sheets(sources, columns)
    posts = reduce(corrected, sheets, read_posts(tables, columns, target=target, keep_cells=True))
    labels = _labels(posts)
    held_out = None
    if test is not None:
        side = named_side(labels) if guess_target and not posts.targets else None
        held_out = _read_test(test, columns, target or side, posts, labels)
        posts = without(posts, held_out, "also in the test rows, so not trained on")
        _report_overlap(posts, held_out)
    return LabelledData(labels, posts, assign_folds(posts, _fold_count(posts, labels, folds), seed), held_out)


def post_keys(posts: Posts) -> list[tuple[str, str]]:
    targets = posts.targets or [""] * len(posts)
    return [(post_key(text), name_key(target)) for text, target in zip(posts.texts, targets, strict=True)]


def without(posts: Posts, others: Posts, reason: str) -> Posts:
    """`posts` less those that are also in `others`, which are listed as skipped."""
    repeated = np.array(PostIndex.of(others.texts, others.targets).find(posts.texts, posts.targets)) >= 0
    skipped = [*posts.skipped, *((posts.origins[row], reason) for row in np.flatnonzero(repeated))]
    return replace(posts.take(np.flatnonzero(~repeated).tolist()), skipped=skipped)


def _read_test(test: Source, columns: Columns, target: str | None, posts: Posts, labels: list[str]) -> Posts:
    def read(columns: Columns) -> Posts:
        return read_posts(
            test,
            columns,
            with_targets=bool(posts.targets),
            target=target,
            known_labels=labels,
            trained_on=posts.columns,
        )

    try:
        held_out = read(columns)
    except StanceMoEError:
        if not columns.group:
            raise
        held_out = read(replace(columns, group=None))  # any other fault is raised again
        logger.warning(f"The test rows have no column {columns.group!r}, so groups that they share cannot be counted.")
    if posts.targets and not held_out.targets:
        raise StanceMoEError("The training rows have targets and the test rows have none. Add their target column.")
    return held_out


def _report_overlap(posts: Posts, test: Posts) -> None:
    """Some benchmarks share texts or groups by design, so these rows stay."""
    groups = set(map(name_key, posts.groups or []))
    overlaps = {
        "have the text of a training row with another target": [
            x >= 0 for x in PostIndex.of(posts.texts).find(test.texts)
        ],
        "are in a group that has training rows too": [name_key(group) in groups for group in test.groups or []],
    }
    for kind, shared in overlaps.items():
        if any(shared):
            logger.warning(
                f"{sum(shared):,} of the {len(test):,} test rows {kind} (first at {test.origins[shared.index(True)]}). "
                "They are kept, so the test score may be higher than on new posts."
            )


def _labels(posts: Posts) -> list[str]:
    labels = sorted(set(posts.labels or []))
    column = f"column {posts.columns.label!r}" if posts.columns.label else "label column"
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labels"
        raise StanceMoEError(f"The {column} has {found}; training needs two or more. Check --label-column.")
    if len(labels) > max(10, len(posts) / 2):
        raise StanceMoEError(
            f"The {column} has {len(labels):,} different values in {len(posts):,} rows, so it looks like free "
            f"text or ids, not labels. Name the right one with --label-column."
        )
    return labels


def _fold_count(posts: Posts, labels: list[str], wanted: int) -> int:
    counts = Counter(posts.labels)
    if not counts:
        raise StanceMoEError(
            "Every training row is also a test row. Give --test posts that are not in the training data."
        )
    label = min(labels, key=counts.__getitem__)
    first = f" (first at {posts.origins[(posts.labels or []).index(label)]})" if counts[label] else ""
    smallest = f"The label {label!r} has {counts[label]} training row{'s' * (counts[label] != 1)}{first}"
    if counts[label] < 2:
        raise StanceMoEError(f"{smallest}, and needs at least 2. Correct it if it is a typo, or add rows.")
    units = len(linked_rows(posts))
    count = max(2, min(wanted, counts[label], units))
    if count < wanted and units > 1:
        cause = smallest if count == counts[label] else f"The rows form only {units} groups that share no text"
        logger.warning(f"{cause}, so there are {count} folds in place of {wanted}.")
    return count
