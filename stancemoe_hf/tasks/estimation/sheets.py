"""Reading coded sheets: those that `sample` wrote, and those made by hand."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...data import Columns, Row, Source, Table, choose_columns, open_table, row_votes
from ...data.columns import usual_columns
from ...data.header import name_key
from ...data.spelling import spelling_key
from ...model.errors import StanceMoEError
from .draws import CHANCE, DRAW, LABEL, ORDER, POST, RECORD_COLUMNS, Draw, Identity, fingerprint, model_columns

logger = logging.getLogger(__name__)


@dataclass
class Entry:
    """A post of a sheet. Only a sheet from `sample` gives it a draw and an identity."""

    sheet: str
    row: int
    cells: dict[str, str]  # the user's own columns
    text: str | None
    votes: list[str] = field(default_factory=list)
    draw: Draw | None = None
    order: int = 0
    identity: Identity | None = None
    chance: float | None = None  # as a hand-made sheet states it

    @property
    def fingerprint(self) -> int | None:
        """The recorded one comes first, as a spreadsheet may have damaged the text."""
        return self.identity.fingerprint if self.identity else None if self.text is None else fingerprint(self.text)

    @property
    def origin(self) -> str:
        return f"{self.sheet} row {self.row}"


def read_sheets(sheets: Sequence[Source], columns: Columns, coded: bool = True) -> list[Entry]:
    """One entry a post drawn. Copies of a sheet, or of a row for each coder, add their votes to it."""
    entries: dict[object, Entry] = {}
    for number, source in enumerate(sheets):
        with open_table(source, columns.encoding, expected=[LABEL, DRAW, *columns.names]) as table:
            own = _read(table, columns, coded)
        for notice in table.notices:
            logger.warning(notice)
        for entry in own:
            by_hand = (number, tuple(entry.cells.values()) if columns.coder else entry.order)
            key = (entry.draw, entry.order) if entry.draw else by_hand
            if (first := entries.setdefault(key, entry)) is not entry:
                first.votes += entry.votes
    return list(entries.values())


def text_column(table: Table, columns: Columns, trained_on: Columns | None = None) -> int | None:
    """None if the table has no posts, as another classifier's output may not."""
    if not (columns.text or usual_columns(table, "text") or (trained_on and _has(table, trained_on.text))):
        return None
    return choose_columns(table, columns, ["text"], trained_on)["text"]


def check_blanks(entries: Sequence[Entry], scored: Sequence[bool], posts: int) -> None:
    """Coding may stop early, as the order is random. Skipping the hard posts would bias every estimate."""
    draws: dict[object, dict[int, tuple[Entry, bool]]] = defaultdict(dict)
    for entry, has_score in zip(entries, scored, strict=True):
        draws[entry.draw or entry.sheet][entry.order] = entry, has_score
    for draw, own in draws.items():
        last = max((order for order, (entry, _) in own.items() if entry.votes), default=0)
        gaps = [entry for order, (entry, needed) in sorted(own.items()) if order < last and needed and not entry.votes]
        if isinstance(draw, Draw) and (lost := [order for order in range(1, last) if order not in own]):
            raise StanceMoEError(
                f"{own[last][0].sheet} has lost {len(lost):,} row(s), the first with {ORDER} {lost[0]}, so the rest "
                "are no random sample. Put them back and code them, or give every part of the sheet with --checked."
            )
        if gaps and isinstance(draw, Draw):
            raise StanceMoEError(
                f"{gaps[0].origin} ({ORDER} {gaps[0].order}) has no label, but later posts have. Skipped posts would "
                f"bias the estimates.\nSort by {ORDER} and code the {len(gaps):,} blank row(s) before number {last}."
            )
        if gaps and len(own) < posts:  # In a copy of the whole corpus, blanks are the posts that were not drawn.
            raise StanceMoEError(
                f"{gaps[0].origin} has no label, but later rows have. Skipped posts would bias the estimates.\n"
                f"Code the {len(gaps):,} blank row(s) or, if they were not part of the random draw, delete them."
            )


def _read(table: Table, columns: Columns, coded: bool) -> list[Entry]:
    # The text column's name is the predictions', and a sheet made by hand may hold only ids.
    text = text_column(table, columns if _has(table, columns.text) else replace(columns, text=None))
    labelled = replace(columns, label=columns.label or (LABEL if LABEL in table.columns else None))
    chosen = choose_columns(table, labelled, ["label"]) if coded else {}
    record = {name: table.columns.index(name) for name in RECORD_COLUMNS if name in table.columns}
    others = {*chosen.values(), *record.values(), *model_columns(table.columns)}
    own = {name: index for index, name in enumerate(table.columns) if index not in others and name != LABEL}
    entries: list[Entry] = []
    for row in table:
        votes = list(row_votes(table, chosen, row).values())
        cells = {name: row.text(index).strip() for name, index in own.items()}
        if votes or any(cells.values()):
            entry = Entry(table.name, row.number, cells, None if text is None else row.text(text), votes)
            entry.order = len(entries) + 1
            entries.append(_with_record(entry, row, record))
    recorded = {entry.identity.fingerprint for entry in entries if entry.identity}
    for entry in entries:
        if (
            entry.identity
            and entry.text
            and fingerprint(entry.text) != entry.fingerprint
            and fingerprint(entry.text) in recorded
        ):
            raise StanceMoEError(
                f"The post in {entry.origin} is not the one that its {POST} names: some columns were sorted without "
                "the others. Undo that, or copy the labels to their posts in a fresh sheet drawn with the same options."
            )
    return entries


def _has(table: Table, name: str | None) -> bool:
    return name is not None and name_key(name) in map(name_key, table.columns)


def _with_record(entry: Entry, row: Row, record: dict[str, int]) -> Entry:
    cells = {name: row.text(index) for name, index in record.items()}
    try:
        if cells.keys() - {CHANCE}:
            draw, order = Draw.parse(cells[DRAW]), int(spelling_key(cells[ORDER]))
            return replace(entry, draw=draw, order=order, identity=Identity.parse(cells[POST]))
    except (KeyError, ValueError):
        raise StanceMoEError(
            f"{entry.origin} has lost the record of its draw. Restore the columns {ORDER}, {POST} and {DRAW} as "
            "`sample` wrote them, and delete rows that were added by hand."
        ) from None
    if cells and entry.votes:
        try:
            entry.chance = float(cells[CHANCE].replace(",", "."))
        except ValueError:
            entry.chance = 0
        if not 0 < entry.chance <= 1:
            raise StanceMoEError(f"The {CHANCE} in {entry.origin} must be a number above 0 and up to 1. Mend it.")
    return entry
