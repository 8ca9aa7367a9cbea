"""Posts with their labels, targets and groups, from one or more tables."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.errors import StanceMoEError
from .columns import USUAL_COLUMNS, Columns, choose_columns, describe_choice
from .reading import Source, each_source, open_table
from .spelling import describe_merges, is_blank, tidy, usual_spellings
from .table import MAX_LABELS
from .targets import require_target

__all__ = ["Posts", "is_blank", "read_posts", "skip_reason", "tidy"]

logger = logging.getLogger(__name__)

_BY_ROW = ("texts", "labels", "targets", "groups", "origins")
_BLANK_REASONS = {"text": "blank post", "label": "blank label", "target": "blank target"}
_GONE = {"[deleted]", "[removed]"}


@dataclass
class Posts:
    texts: list[str]
    labels: list[str] | None
    targets: list[str] | None
    groups: list[str] | None
    origins: list[str]  # Such as "posts.csv row 12".
    skipped: list[tuple[str, str]]  # The origin and the reason.
    columns: Columns  # The ones chosen; with several sources, in the first.

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indices: Iterable[int]) -> "Posts":
        rows = [int(index) for index in indices]
        present = [name for name in _BY_ROW if getattr(self, name) is not None]
        taken: dict[str, Any] = {name: [getattr(self, name)[row] for row in rows] for name in present}
        return replace(self, **taken)


def read_posts(
    sources: Source | Sequence[Source],
    columns: Columns = USUAL_COLUMNS,
    *,
    labelled: bool = True,
    with_targets: bool = True,
    target: str | None = None,
    known_labels: Sequence[str] | None = None,
    trained_on: Columns | None = None,
) -> Posts:
    """Read and join `sources`, leaving out rows with a blank post, label or target.

    Labels that differ only in case, spaces or 1 against 1.0 take their commonest spelling, or that of `known_labels`.
    `with_targets=False` looks for no target column. The columns of `trained_on` are tried before the usual names.
    `target` is the one target of all posts, and a row that names another is refused.
    """
    with_targets = with_targets and (target is None or bool(columns.target))
    roles = ["text", *["label"] * labelled, *["target"] * with_targets, "group"]
    posts, *others = [_read_one(source, columns, roles, trained_on, target) for source in each_source(sources)]
    for other in others:
        if (other.targets is None) != (posts.targets is None):
            having, lacking = (posts, other) if posts.targets else (other, posts)
            raise StanceMoEError(
                f"{having.origins[0]} has a target, but {lacking.origins[0]} has none. "
                "Give every file a target column, or give all rows one target with --target."
            )
        for name in (*_BY_ROW, "skipped"):
            if getattr(posts, name) is not None:
                getattr(posts, name).extend(getattr(other, name))
    if posts.labels is not None:
        posts.labels = _labels(posts.labels, posts.origins, known_labels)
    if posts.targets is not None:
        posts.targets = _in_one_spelling(posts.targets, "target")
    return posts


def skip_reason(cells: dict[str, str]) -> str | None:
    """Why a row, given as its cells by role, cannot be used."""
    if cells.get("text", "").strip() in _GONE:
        return "deleted post"
    return next((why for role, why in _BLANK_REASONS.items() if role in cells and is_blank(cells[role])), None)


def _read_one(
    source: Source, columns: Columns, roles: list[str], trained_on: Columns | None, target: str | None
) -> Posts:
    with open_table(source, columns.encoding, expected=columns.names + (trained_on or USUAL_COLUMNS).names) as table:
        chosen = choose_columns(table, columns, roles, trained_on)
        if target is not None:
            require_target(table, target, columns)
        rows = [(table.origin(row), {role: row.text(index) for role, index in chosen.items()}) for row in table]
    if "target" in chosen and not columns.target and all(is_blank(cells["target"]) for _, cells in rows):
        del chosen["target"]
    logger.info(describe_choice(table, chosen))
    for notice in table.notices:
        logger.warning(notice)

    names = {role: table.columns[index] for role, index in chosen.items()}
    kept: dict[str, list[str]] = {role: [] for role in chosen}
    origins, skipped = [], []
    for origin, cells in rows:
        reason = skip_reason({role: cells[role] for role in chosen})
        if reason or ("label" in names and cells == names):
            skipped.append((origin, reason or "repeated header"))
            continue
        if "group" in cells:  # Rows without a group have nothing in common.
            cells["group"] = cells["group"].strip() or origin
        origins.append(origin)
        for role in chosen:
            kept[role].append(cells[role])
    if not origins:
        reasons = ", ".join(f"{count:,} with a {why}" for why, count in Counter(why for _, why in skipped).items())
        raise StanceMoEError(
            f"{table.name} has no usable rows ({reasons or 'only a header'}). Check the file and the column options."
        )
    used = Columns(**names, encoding=columns.encoding)
    return Posts(kept["text"], kept.get("label"), kept.get("target"), kept.get("group"), origins, skipped, used)


def _in_one_spelling(cells: list[str], what: str, preferred: Sequence[str] = ()) -> list[str]:
    spellings = usual_spellings(cells, preferred)
    if merges := describe_merges(spellings, what):
        logger.warning(merges)
    return [spellings[cell] for cell in cells]


def _labels(cells: list[str], origins: list[str], known: Sequence[str] | None) -> list[str]:
    labels = _in_one_spelling(cells, "label", known or ())
    if known is not None and (unknown := set(labels) - set(known)):
        rows = [index for index, label in enumerate(labels) if label in unknown]
        raise StanceMoEError(
            f"{origins[rows[0]]} has the label {labels[rows[0]][:60]!r}, but the model knows {', '.join(known)}.\n"
            f"Relabel the {len(rows):,} row(s) with other labels, or name the right column with --label-column."
        )
    if len(set(labels)) > MAX_LABELS:
        raise StanceMoEError(
            f"The label column holds {len(set(labels)):,} different values, such as {labels[0][:60]!r}; the limit is "
            f"{MAX_LABELS:,}. If it is free text or an id, name the right column with --label-column."
        )
    return labels
