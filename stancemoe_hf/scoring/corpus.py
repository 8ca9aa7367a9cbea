"""What to label: a source's rows, cut into windows that are the same in every run and every process."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..data import Columns, Row, Source, Table, choose_columns, describe_choice, open_table, require_target
from ..data.posts import is_blank, skip_reason, tidy
from ..model.errors import StanceMoEError
from .resuming import posts_digest
from .scorer import Predictions, Scorer

logger = logging.getLogger(__name__)

# A kill loses one window at most: under two minutes at ten posts a second.
WINDOW_ROWS = 1024
WINDOW_CHARACTERS = 20_000_000


def target_in_force(scorer: Scorer, target: str | None) -> str | None:
    """The one target to pass with all rows, if the user gave one and the model is not fixed to it."""
    if target is not None and scorer.question.needs_target is False:
        scorer.check_target(target)  # refuses any but the one that the model was made for
        return None
    if target is not None and is_blank(target):
        raise StanceMoEError("--target is blank. Say what the stance is about.")
    return target and tidy(target)


def missing_target(name: str) -> StanceMoEError:
    return StanceMoEError(
        f"This model needs each post's target, and {name} has no target column.\n"
        "Name one with --target-column, or give all rows the same target with --target."
    )


@dataclass
class Window:
    rows: list[Row]
    reasons: list[str | None]  # Why a row gets no label.
    texts: list[str]  # Of the other rows.
    targets: list[str] | None

    @cached_property
    def digest(self) -> str:
        return posts_digest(self.texts, self.targets)


@dataclass
class CorpusSummary:
    """What one walk over the input shows."""

    columns: list[str]
    types: dict[str, Any]
    rows: int
    skipped: int
    longest_cell: int
    digest: str


@dataclass
class Corpus:
    """The rows that a scorer is to label."""

    scorer: Scorer
    source: Source
    columns: Columns
    target: str | None

    def check(self) -> CorpusSummary:
        """Walk over all rows, so that a bad one is met before hours are spent."""
        rows = skipped = longest_cell = 0
        digest = hashlib.sha256()
        with self._open() as (table, chosen):
            logger.info(describe_choice(table, chosen))
            for window in self._windows(table, chosen):
                rows += len(window.rows)
                skipped += len(window.rows) - len(window.texts)
                longest_cell = max(longest_cell, *(len(cell) for row in window.rows for cell in row.cells))
                digest.update(window.digest.encode())
                self._check_targets(table, window)
        for notice in table.notices:
            logger.warning(notice)
        return CorpusSummary(table.columns, table.types, rows, skipped, longest_cell, digest.hexdigest())

    def windows(self) -> Iterator[Window]:
        with self._open() as (table, chosen):
            yield from self._windows(table, chosen)

    def predictions(self, window: Window) -> Predictions:
        return self.scorer(window.texts, window.targets)

    def _check_targets(self, table: Table, window: Window) -> None:
        labelled = [row for row, reason in zip(window.rows, window.reasons, strict=True) if reason is None]
        for target, row in dict(zip(window.targets or [], labelled, strict=False)).items():
            try:
                self.scorer.check_target(target)
            except StanceMoEError as error:
                raise StanceMoEError(f"{table.origin(row)}: {error}") from None

    @contextmanager
    def _open(self) -> Iterator[tuple[Table, dict[str, int]]]:
        trained_on = self.scorer.trained_on
        roles = ["text", "target"] if self.scorer.needs_target and self.target is None else ["text"]
        with open_table(self.source, self.columns.encoding, expected=self.columns.names + trained_on.names) as table:
            chosen = choose_columns(table, self.columns, roles, trained_on)
            if len(chosen) < len(roles):
                raise missing_target(table.name)
            if fixed := self.target or self.scorer.question.target:
                require_target(table, fixed, self.columns)
            yield table, chosen

    def _windows(self, table: Table, chosen: dict[str, int]) -> Iterator[Window]:
        rows: list[Row] = []
        characters = 0
        for row in table:
            rows.append(row)
            characters += sum(len(value) for value in row.values if isinstance(value, str))
            if len(rows) == WINDOW_ROWS or characters >= WINDOW_CHARACTERS:
                yield self._window(rows, chosen)
                rows, characters = [], 0
        if rows:
            yield self._window(rows, chosen)

    def _window(self, rows: list[Row], chosen: dict[str, int]) -> Window:
        cells = [{role: row.text(index) for role, index in chosen.items()} for row in rows]
        reasons = [skip_reason(row) for row in cells]
        kept = [row for row, reason in zip(cells, reasons, strict=True) if reason is None]
        reads_targets = self.scorer.needs_target or self.target
        targets = [tidy(row.get("target", self.target or "")) for row in kept] if reads_targets else None
        return Window(rows, reasons, [row["text"] for row in kept], targets)
