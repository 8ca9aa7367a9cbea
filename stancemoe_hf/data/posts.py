"""Posts with their labels, targets and groups, from one or more tables."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.errors import StanceMoEError
from .columns import USUAL_COLUMNS, Columns, choose_columns, describe_choice
from .reading import Source, open_table
from .table import MAX_LABELS

logger = logging.getLogger(__name__)

_BY_ROW = ("texts", "labels", "targets", "groups", "origins")
_BLANK_REASONS = {"text": "blank post", "label": "blank label", "target": "blank target"}
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
_VISIBLE = re.compile(rf"[^\s{_INVISIBLE}]")
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(0|[1-9]\d*)(?:[.,]0{1,2}|\.0+)?")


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
    known_labels: Sequence[str] | None = None,
    trained_on: Columns | None = None,
) -> Posts:
    """Read and join `sources`, leaving out rows with a blank post, label or target.

    Labels that differ only in case, spaces or 1 against 1.0 take their commonest spelling, or that of `known_labels`.
    `with_targets=False` looks for no target column. The columns of `trained_on` are tried before the usual names.
    """
    roles = ["text", *["label"] * labelled, *["target"] * with_targets, "group"]
    listed = sources if isinstance(sources, list | tuple) else [sources]
    if not listed:
        raise StanceMoEError("There is nothing to read. Name at least one file.")
    posts, *others = [_read_one(source, columns, roles, trained_on) for source in listed]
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
        posts.targets = [tidy(target) for target in posts.targets]
    return posts


def is_blank(cell: str) -> bool:
    return not _VISIBLE.search(cell)


def skip_reason(cells: dict[str, str]) -> str | None:
    """Why a row, given as its cells by role, cannot be used."""
    return next((why for role, why in _BLANK_REASONS.items() if role in cells and is_blank(cells[role])), None)


def _read_one(source: Source, columns: Columns, roles: list[str], trained_on: Columns | None) -> Posts:
    with open_table(source, columns.encoding, expected=columns.names + (trained_on or USUAL_COLUMNS).names) as table:
        chosen = choose_columns(table, columns, roles, trained_on)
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


def tidy(cell: str) -> str:
    return " ".join(re.sub(f"[{_INVISIBLE}]", "", cell).split())


def _key(cell: str) -> str:
    text = unicodedata.normalize("NFKC", tidy(cell)).casefold().replace("\u2212", "-").removesuffix(".")
    number = _WHOLE_NUMBER.fullmatch(text)
    return (number[1] or "") + number[2] if number else text.replace(" ", "")


def _in_one_spelling(cells: list[str], preferred: Sequence[str] = ()) -> list[str]:
    spellings = {_key(cell): cell for cell in preferred}
    for cell, _ in Counter(map(tidy, cells)).most_common():
        spellings.setdefault(_key(cell), cell)
    respelled = {cell: spellings[_key(cell)] for cell in set(cells)}
    return [respelled[cell] for cell in cells]


def _labels(cells: list[str], origins: list[str], known: Sequence[str] | None) -> list[str]:
    labels = _in_one_spelling(cells, known or ())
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
