"""Posts with their labels, votes, targets and groups, from one or more tables."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..model.errors import StanceMoEError
from .coders import Votes, describe_ties, gather_votes, majority, row_votes
from .columns import USUAL_COLUMNS, Columns, choose_columns, describe_choice
from .header import may_be_a_post, name_key
from .reading import Source, each_source, open_table
from .spelling import SPREADSHEET_ERRORS, describe_merges, is_blank, tidy, usual_spellings
from .table import MAX_LABELS, Table
from .targets import require_target
from .writing import distinct

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Posts", "is_blank", "read_posts", "skip_reason", "tidy"]

logger = logging.getLogger(__name__)

_BY_ROW = ("texts", "labels", "targets", "groups", "origins", "votes", "cells")
_NOUNS = {"text": "post", "label": "label", "coder": "coder", "target": "target"}
_DELETED = ("[deleted]", "[removed]", "[deleted by user]", "[ removed by reddit ]", "[ removed by moderator ]")
_NOT_POSTS = dict.fromkeys(_DELETED, "deleted post") | dict.fromkeys(("total", "grand total"), "spreadsheet total")
_NO_VALUE = {"NA", "N/A", "NaN", "nan", "NULL", "null", "<NA>"}
_CODER_NAMES = {"coder", "coderid", "annotator", "rater", "workerid"}
# Annotation tools export a suggested label together with the reviewer's verdict on it.
_VERDICT_NAMES = {"answer", "assignmentstatus"}
_ACCEPTED, _REJECTED = {"accept", "approved", "submitted", ""}, {"reject", "rejected", "ignore"}


@dataclass
class Posts:
    texts: list[str]
    labels: list[str] | None  # With several coders, their majority.
    targets: list[str] | None
    groups: list[str] | None
    origins: list[str]  # Such as "posts.csv row 12".
    skipped: list[tuple[str, str]]  # The origin and the reason.
    columns: Columns  # The ones chosen; with several sources, in the first. A name that may be a post is left out.
    votes: list[Votes] | None = None  # Only with several coders.
    cells: list[dict[str, str]] | None = None  # Each post's whole row by column, only where it was asked for.

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indices: Iterable[int]) -> "Posts":
        rows = [int(index) for index in indices]
        present = [name for name in _BY_ROW if getattr(self, name) is not None]
        taken: dict[str, Any] = {name: [getattr(self, name)[row] for row in rows] for name in present}
        return replace(self, **taken)

    def vote_counts(self, labels: Sequence[str]) -> "NDArray":
        """(posts, labels): how many coders chose each label. Without votes, a post's label is its one vote."""
        import numpy as np

        cast = [list(votes.values()) for votes in self.votes] if self.votes else [[x] for x in self.labels or ()]
        return np.array([[votes.count(label) for label in labels] for votes in cast], int).reshape(-1, len(labels))

    def vote_shares(self, labels: Sequence[str]) -> "NDArray":
        """(posts, labels): the share of each post's votes that went to each of `labels`, counting only those."""
        counts = self.vote_counts(labels)
        return counts / counts.sum(axis=1, keepdims=True)


class _Read(NamedTuple):
    origin: str
    by_role: dict[str, str]
    votes: Votes
    verdict: str
    cells: dict[str, str]


def read_posts(
    sources: Source | Sequence[Source],
    columns: Columns = USUAL_COLUMNS,
    *,
    labelled: bool = True,
    with_targets: bool = True,
    target: str | None = None,
    known_labels: Sequence[str] | None = None,
    trained_on: Columns | None = None,
    keep_cells: bool = False,
) -> Posts:
    """Read and join `sources`, leaving out the rows that have a `skip_reason` or a rejected label.

    Labels that differ only in case, spaces or 1 against 1.0 take their commonest spelling, or that of `known_labels`.
    `with_targets=False` looks for no target column. The columns of `trained_on` are tried before the usual names.
    `target` is the one target of all posts, and a row that names another is refused.
    """
    with_targets = with_targets and (target is None or bool(columns.target))
    roles = ["text", *["label"] * labelled, *["target"] * with_targets, "group"]
    read = [_read_one(source, columns, roles, trained_on, target, keep_cells) for source in each_source(sources)]
    parts, sheets = [part for part, _ in read], [part for part, is_sheet in read if is_sheet and part.votes]
    for number, sheet in enumerate(sheets if sheets[1:] else ()):  # Copies of one sheet are each a coder's.
        sheet.votes = [{f"{number:03} {coder}": label for coder, label in x.items()} for x in sheet.votes or ()]
    posts = _joined(parts)
    if posts.targets is not None:
        spellings = _spellings(posts.targets, "target")
        posts.targets = [spellings[cell] for cell in posts.targets]
    if posts.votes is not None:
        posts.votes = _checked_votes(posts.votes, known_labels)
        if sheets[1:] or any(part.columns.coder for part in parts):
            posts = _one_row_a_post(posts)
        posts.labels = [majority(votes) for votes in posts.votes or ()]
        _refuse_unknown(posts.labels, posts.origins, known_labels)
        if ties := describe_ties(posts.votes or ()):
            logger.warning(ties)
        if all(len(votes) == 1 for votes in posts.votes or ()) and not (columns.coder or columns.label_names[1:]):
            posts.votes = None
    if posts.groups is not None:  # Rows without a group have nothing in common.
        posts.groups = [group or origin for group, origin in zip(posts.groups, posts.origins, strict=True)]
    return posts


def skip_reason(cells: dict[str, str]) -> str | None:
    """Why a row, given as its cells by role, cannot be used."""
    for role, noun in _NOUNS.items():
        if (cell := cells.get(role)) is None:
            continue
        if is_blank(cell):
            return f"blank {noun}"
        if len(cell) < 40 and cell.strip() in SPREADSHEET_ERRORS:
            return "spreadsheet error"
        if len(cell) < 40 and role == "text" and (reason := _NOT_POSTS.get(cell.strip().casefold())):
            return reason
    return None


def _read_one(
    source: Source, columns: Columns, roles: list[str], trained_on: Columns | None, target: str | None, keep_cells: bool
) -> tuple[Posts, bool]:
    """One post a row, with its votes as they are spelled and no labels yet; and whether `sample` drew the rows."""
    with open_table(source, columns.encoding, expected=columns.names + (trained_on or USUAL_COLUMNS).names) as table:
        chosen = choose_columns(table, columns, roles, trained_on)
        private = {role for role, index in chosen.items() if may_be_a_post(table, index)}
        if target is not None:
            require_target(table, target, columns)
        verdict = _spare_column(table, chosen, _VERDICT_NAMES)
        header = distinct(table.columns)
        rows = [
            _Read(
                table.origin(row),
                {role: row.text(index) for role, index in chosen.items()},
                row_votes(table, chosen, row),
                "" if verdict is None else row.text(verdict).strip().casefold(),
                dict(zip(header, row.cells, strict=True)) if keep_cells else {},
            )
            for row in table
        ]
    if "target" in chosen and not columns.target and all(is_blank(row.by_role["target"]) for row in rows):
        del chosen["target"]
    logger.info(describe_choice(table, chosen))
    for notice in [*table.notices, *_coder_hint(table, chosen)]:
        logger.warning(notice)

    names = {role: table.columns[index] for role, index in chosen.items()}
    kept, skipped = _usable(rows, names, table.name)
    public = {role: name for role, name in names.items() if role not in private}
    labels = [name for role, name in public.items() if role.startswith("label")]
    posts = Posts(
        texts=[row.by_role["text"] for row in kept],
        labels=None,
        targets=[row.by_role["target"] for row in kept] if "target" in chosen else None,
        groups=[row.by_role["group"].strip() for row in kept] if "group" in chosen else None,
        origins=[row.origin for row in kept],
        skipped=skipped,
        columns=Columns(
            public.get("text"), labels, public.get("target"), public.get("group"), columns.encoding, names.get("coder")
        ),
        votes=[row.votes for row in kept] if "label" in chosen else None,
        cells=[row.cells for row in kept] if keep_cells else None,
    )
    return posts, "sample_draw" in table.columns


def _usable(rows: list[_Read], names: dict[str, str], source: str) -> tuple[list[_Read], list[tuple[str, str]]]:
    reviewed = all(row.verdict in _ACCEPTED or row.verdict in _REJECTED for row in rows)
    kept, skipped = [], []
    for row in rows:
        cells = {role: row.by_role[role] for role in names}
        if reason := skip_reason(cells | {"label": majority(row.votes)} if row.votes else cells):
            skipped.append((row.origin, reason))
        elif "label" in names and cells == names:
            skipped.append((row.origin, "repeated header"))
        elif reviewed and row.verdict in _REJECTED:
            skipped.append((row.origin, "rejected label"))
        else:
            kept.append(row)
    if not kept:
        reasons = ", ".join(f"{count:,} with a {why}" for why, count in Counter(why for _, why in skipped).items())
        raise StanceMoEError(
            f"{source} has no usable rows ({reasons or 'only a header'}). Check the file and the column options."
        )
    return kept, skipped


def _spare_column(table: Table, chosen: dict[str, int], names: set[str]) -> int | None:
    """A column that has one of `names` and no role, in a table whose labels are read."""
    spare = (i for i, name in enumerate(table.columns) if name_key(name) in names and i not in chosen.values())
    return next(spare, None) if "label" in chosen else None


def _coder_hint(table: Table, chosen: dict[str, int]) -> list[str]:
    index = _spare_column(table, chosen, _CODER_NAMES)
    if index is None or "coder" in chosen or "label 2" in chosen:
        return []
    return [
        f"{table.name}: each row is read as one post. If it is one vote, add --coder-column {table.columns[index]}."
    ]


def _joined(parts: list[Posts]) -> Posts:
    posts, *others = parts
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
    return posts


def _one_row_a_post(rows: Posts) -> Posts:
    none = [""] * len(rows)
    keys = zip(map(tidy, rows.texts), rows.targets or none, rows.groups or none, strict=True)
    votes = gather_votes(keys, rows.votes or ())
    return replace(rows.take(votes), votes=list(votes.values()))


def _spellings(cells: list[str], what: str, preferred: Sequence[str] = ()) -> dict[str, str]:
    spellings = usual_spellings(cells, preferred)
    if merges := describe_merges(spellings, what):
        logger.warning(merges)
    return spellings


def _refuse_unknown(labels: list[str], origins: list[str], known: Sequence[str] | None) -> None:
    """A vote that loses may be for any label."""
    if known is not None and (wrong := [row for row, label in enumerate(labels) if label not in known]):
        raise StanceMoEError(
            f"{origins[wrong[0]]} has the label {labels[wrong[0]][:60]!r}, but the model knows {', '.join(known)}.\n"
            f"Relabel the {len(wrong):,} row(s) with other labels, or name the right column with --label-column."
        )


def _checked_votes(rows: list[Votes], known: Sequence[str] | None) -> list[Votes]:
    spellings = _spellings([cell for votes in rows for cell in votes.values()], "label", known or ())
    rows = [{coder: spellings[cell] for coder, cell in votes.items()} for votes in rows]
    labels = dict.fromkeys(spellings.values())
    if len(labels) > MAX_LABELS:
        raise StanceMoEError(
            f"The label column holds {len(labels):,} different values, such as {next(iter(labels))[:60]!r}; the limit "
            f"is {MAX_LABELS:,}. If it is free text or an id, name the right column with --label-column."
        )
    for label in sorted(_NO_VALUE.intersection(labels)) if known is None else ():
        logger.warning(f"The label {label!r} is read as a class. If it marks posts without a label, empty those cells.")
    return rows
