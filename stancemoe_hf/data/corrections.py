"""Labels that a user has corrected in a report's sheet of suspect labels, which is named beside the training files."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..model.errors import StanceMoEError
from .columns import Columns
from .duplicates import PostIndex
from .posts import Posts
from .reading import Source, each_source, open_table
from .spelling import is_blank, spelling_key

logger = logging.getLogger(__name__)

SHEET_MARKS = {"text", "label", "label_score", "suggested_label"}


class Correction(NamedTuple):
    origin: str
    text: str
    target: str
    label: str


def split_sheets(sources: Source | Sequence[Source], columns: Columns) -> tuple[list[Source], list[list[Correction]]]:
    """The sources of posts, and the corrections of each sheet."""
    tables, sheets = [], []
    for source in each_source(sources):
        if (corrections := _corrections(source, columns)) is None:
            tables.append(source)
        else:
            sheets.append(corrections)
    if not tables:
        raise StanceMoEError(
            "A sheet of suspect labels holds only the posts that a model disputed. Name your labelled posts before it."
        )
    return tables, sheets


def corrected(posts: Posts, corrections: list[Correction]) -> Posts:
    """`posts` with the new label on every copy of each corrected post."""
    labels = list(posts.labels or [])
    known = {spelling_key(label): label for label in sorted(set(labels))}
    texts, targets = [one.text for one in corrections], [one.target for one in corrections]
    index = PostIndex.of(texts, targets if posts.targets else None)
    for one, first in zip(corrections, index.find(texts, targets), strict=True):
        if spelling_key(one.label) not in known:
            raise StanceMoEError(
                f"{one.origin} has the label {one.label[:60]!r}. Use one of {', '.join(known.values())}."
            )
        if spelling_key(one.label) != spelling_key(corrections[first].label):
            raise StanceMoEError(
                f"{corrections[first].origin} and {one.origin} correct one post in two ways. Keep one."
            )
    places = PostIndex.of(posts.texts, posts.targets).find(texts, targets)
    if lost := [one.origin for one, row in zip(corrections, places, strict=True) if row < 0]:
        raise StanceMoEError(
            f"{len(lost):,} corrected post(s) are in no training file, the first at {lost[0]}. "
            "Name the files that the model was trained on, and change only the sheet's label column."
        )
    for row, found in enumerate(index.find(posts.texts, posts.targets)):
        if found >= 0:
            labels[row] = known[spelling_key(corrections[found].label)]
    changed = [row for row, label in enumerate(posts.labels or []) if label != labels[row]]
    if changed:
        logger.warning(
            f"The sheet of suspect labels changes the label of {len(changed):,} row(s), the first at "
            f"{posts.origins[changed[0]]}. Labels that follow a model flatter its out-of-fold score; test rows do not."
        )
    else:
        logger.warning("The sheet of suspect labels changes no label. Corrections go in its label column.")
    return replace(posts, labels=labels)


def _corrections(source: Source, columns: Columns) -> list[Correction] | None:
    """A row that was left as it was must not overrule a copy of its post that has another label."""
    with open_table(source, columns.encoding, expected=columns.names) as table:
        if not set(table.columns) >= SHEET_MARKS:
            return None
        rows = [(table.origin(row), dict(zip(table.columns, row.cells, strict=True))) for row in table]
    return [
        Correction(origin, cells["text"], cells.get("target", ""), cells["label"])
        for origin, cells in rows
        if not is_blank(cells["label"]) and spelling_key(cells["label"]) != spelling_key(cells.get("old_label", ""))
    ]
