"""Reads a run's rows and deals them into folds so that no post is judged by a model that saw it."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from ..model.errors import StanceMoEError
from . import Columns, Posts, Source, read_posts
from .labelled import LabelledData


def read_data(
    sources: Source | Sequence[Source],
    test: Source | None,
    columns: Columns,
    folds: int,
    seed: int,
    target: str | None = None,
) -> LabelledData:
    if target is not None and (columns.target or not target.strip()):
        raise StanceMoEError("Give either --target with the one target of all posts, or --target-column.")
    posts = read_posts(sources, columns, with_targets=target is None)
    labels = _labels(posts)
    held_out = None
    if test is not None:
        with_targets = posts.targets is not None
        options = replace(columns, group=None)
        held_out = read_posts(test, options, with_targets=with_targets, known_labels=labels, trained_on=posts.columns)
        if with_targets and held_out.targets is None:
            raise StanceMoEError("The training rows have targets and the test rows have none. Add their target column.")
        posts = without(posts, held_out, "also in the test rows, so not trained on")
    _check_class_sizes(posts, labels, folds)
    return LabelledData(labels, posts, assign_folds(posts, folds, seed), held_out)


def text_key(text: str) -> str:
    """Posts that differ only in letter case or spacing are the same post."""
    return " ".join(text.casefold().split())


def post_keys(posts: Posts) -> list[tuple[str, str]]:
    targets = posts.targets or [""] * len(posts)
    return [(text_key(text), text_key(target)) for text, target in zip(posts.texts, targets, strict=True)]


def without(posts: Posts, others: Posts, reason: str) -> Posts:
    """`posts` less those that are also in `others`, which are listed as skipped."""
    taken = set(post_keys(others))
    repeated = np.array([key in taken for key in post_keys(posts)], dtype=bool)
    skipped = [*posts.skipped, *((posts.origins[row], reason) for row in np.flatnonzero(repeated))]
    return replace(posts.take(np.flatnonzero(~repeated).tolist()), skipped=skipped)


def assign_folds(posts: Posts, count: int, seed: int) -> NDArray:
    """Stratified folds in which repeats of a text, and the rows of a group, stay together."""
    units = _units(posts)
    if (distinct := len(set(units))) < count:
        raise StanceMoEError(
            f"The rows form only {distinct} groups that share no text, too few for {count} folds. "
            + (f"Use --folds {distinct}." if distinct > 1 else "Choose another --group-column.")
        )
    labels = np.array(posts.labels)
    folds = np.empty(len(posts), dtype=int)
    with warnings.catch_warnings(action="ignore"):  # of small classes, which are refused with a better message
        splits = list(StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(units, labels, units))
    for fold, (training, validation) in enumerate(splits):
        if not len(validation):
            raise StanceMoEError(f"The groups are too uneven to fill {count} folds. Use fewer --folds.")
        if lost := set(labels) - set(labels[training]):
            raise StanceMoEError(
                f"All rows of {str(min(lost))!r} are repeats or share a group, so fold {fold} could not learn it. "
                "Add other posts with that label, or choose another --group-column."
            )
        folds[validation] = fold
    return folds


def _units(posts: Posts) -> NDArray:
    """Number the sets of rows that are linked by a shared text or group."""
    first: dict[tuple[str, str], int] = {}
    keys = [(row, ("text", text_key(text))) for row, text in enumerate(posts.texts)]
    keys += [(row, ("group", text_key(group))) for row, group in enumerate(posts.groups or [])]
    links = np.array([(row, first.setdefault(key, row)) for row, key in keys]).T
    return connected_components(coo_array((np.ones(len(keys)), tuple(links)), shape=(len(posts),) * 2), False)[1]


def _labels(posts: Posts) -> list[str]:
    labels, column = sorted(set(posts.labels or [])), posts.columns.label
    if len(labels) < 2:
        found = f"only the label {labels[0]!r}" if labels else "no labels"
        raise StanceMoEError(f"The column {column!r} has {found}; training needs two or more. Check --label-column.")
    if len(labels) > max(10, len(posts) / 2):
        raise StanceMoEError(
            f"The column {column!r} has {len(labels):,} different values in {len(posts):,} rows, so it looks like free "
            f"text or ids, not labels. Name the right one with --label-column."
        )
    return labels


def _check_class_sizes(posts: Posts, labels: list[str], folds: int) -> None:
    counts = Counter(posts.labels)
    if not counts:
        raise StanceMoEError(
            "Every training row is also a test row. Give --test posts that are not in the training data."
        )
    label = min(labels, key=counts.__getitem__)
    if (size := counts[label]) < folds:
        first = f" (first at {posts.origins[(posts.labels or []).index(label)]})" if size else ""
        fewer = f", or use --folds {size}" if size > 1 else ""
        raise StanceMoEError(
            f"The label {label!r} has {size} training rows{first}, too few for {folds} folds. "
            f"Correct it if it is a typo, add rows{fewer}."
        )
