"""Assigns rows to folds: stratified, with the copies of a post and the rows of a group together."""

import hashlib
import warnings
from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..model.errors import StanceMoEError
from .duplicates import name_key, shared_keys
from .posts import Posts

LARGE_SHARE = 0.2  # of a fold; a unit above it is placed by itself, since it could unbalance the folds
ONE_SIDED = 0.75  # of a unit's rows; below it, a unit counts as mixed, which one edited label seldom changes


def linked_rows(posts: Posts, seed: int = 0) -> list[list[int]]:
    """The sets of rows that share a post or a group, in a random order that no label and no other row affects."""
    keys, first = shared_keys(posts.texts), dict[tuple[str, str], int]()
    named = [(row, ("text", key)) for row, key in enumerate(keys)]
    named += [(row, ("group", name_key(group))) for row, group in enumerate(posts.groups or [])]
    links = np.array([(row, first.setdefault(name, row)) for row, name in named]).T
    graph = coo_array((np.ones(len(named)), tuple(links)), shape=(len(posts),) * 2)
    units = defaultdict(list)
    for row, unit in enumerate(connected_components(graph, directed=False)[1]):
        units[unit].append(row)
    return sorted(
        units.values(), key=lambda rows: hashlib.sha256(f"{seed} {min(keys[i] for i in rows)}".encode()).digest()
    )


def assign_folds(posts: Posts, count: int, seed: int) -> NDArray:
    """Each row's fold. Editing or adding a few rows moves few others, so that two runs can be compared."""
    units, labels = linked_rows(posts, seed), np.array(posts.labels)
    if len(units) < count:
        raise StanceMoEError(
            f"The rows form only {len(units)} group(s) that share no text, too few for {count} folds. "
            "Add other posts, or choose another --group-column."
        )
    folds = _in_runs(units, labels, count)
    if _flaw(folds, labels, count):
        folds = _by_search(units, labels, count, seed)
    if flaw := _flaw(folds, labels, count):
        raise StanceMoEError(flaw)
    return folds


def _in_runs(units: list[list[int]], labels: NDArray, count: int) -> NDArray:
    """Cut each class, in its random order, into one run a fold. A changed label shifts each cut by a row at most."""
    classes, large = sorted(set(labels)), max(1, LARGE_SHARE * len(labels) / count)
    folds, filled, small = np.empty(len(labels), int), np.zeros((len(classes) + 1, count)), defaultdict(list)
    for rows in sorted(units, key=lambda rows: -len(rows) if len(rows) > large else 0):
        [(label, size)] = Counter(labels[rows]).most_common(1)
        own = classes.index(label) if size >= ONE_SIDED * len(rows) else len(classes)
        if len(rows) > large:
            folds[rows] = fold = np.lexsort((filled.sum(0), filled[own]))[0]
            filled[own, fold] += len(rows)
        else:
            small[own].append(rows)
    for own, members in small.items():
        sizes = np.array([len(rows) for rows in members])
        room = np.maximum((filled[own].sum() + sizes.sum()) / count - filled[own], 0)
        # Each class rounds in its own way, or the same folds would get every remainder.
        places = (np.cumsum(sizes) - sizes * (own + 0.5) / len(filled)) / sizes.sum()
        for rows, fold in zip(members, np.searchsorted(np.cumsum(room) / room.sum(), places), strict=True):
            folds[rows] = fold
    return folds


def _by_search(units: list[list[int]], labels: NDArray, count: int, seed: int) -> NDArray:
    """For a rare class that lies in mixed groups, which the runs may put in one fold."""
    from sklearn.model_selection import StratifiedGroupKFold

    folds, numbers = np.empty((2, len(labels)), int)
    for number, rows in enumerate(units):
        numbers[rows] = number
    with warnings.catch_warnings(action="ignore"):  # of small classes
        splits = StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(numbers, labels, numbers)
        for fold, (_, validation) in enumerate(splits):
            folds[validation] = fold
    return folds


def _flaw(folds: NDArray, labels: NDArray, count: int) -> str | None:
    for fold in range(count):
        if fold not in folds:
            return f"The groups are too uneven to fill {count} folds. Use fewer --folds."
        if lost := set(labels) - set(labels[folds != fold]):
            return (
                f"All rows of {str(min(lost))!r} are repeats or share a group, so fold {fold} could not learn it. "
                "Add other posts with that label, or choose another --group-column."
            )
    return None
