"""Draw posts at random into a sheet for a person to code."""

import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data import USUAL_COLUMNS, Columns, Row, Source, Table, choose_columns, find_column, open_table, write_table
from ..data.posts import skip_reason
from ..data.spelling import usual_spellings
from ..data.table import MAX_LABELS
from ..model.errors import StanceMoEError
from ..runtime.overwriting import remember
from ..stats.sampling import even_level
from .estimation.batches import batches
from .estimation.draws import CHANCE, LABEL, RECORD_COLUMNS, Draw, Identity, fingerprint, model_columns
from .estimation.matching import Matcher
from .estimation.predictions import score_columns
from .estimation.provenance import numbered, optional_column
from .estimation.results import destination, listed
from .estimation.sheets import read_sheets

logger = logging.getLogger(__name__)

DEFAULT_SIZE = 300
MAX_SIZE = 100_000


class Drawn(NamedTuple):
    key: float  # The posts with the highest random keys are the sample.
    position: int  # in the file
    place: int  # in the corpus
    row: Row


def sample(
    corpus: Source,
    output: str | Path,
    size: int = DEFAULT_SIZE,
    *,
    by: str | Sequence[str] | None = None,
    labels: str | Sequence[str] | None = None,
    exclude: Source | Sequence[Source] | None = None,
    seed: int = 0,
    columns: Columns = USUAL_COLUMNS,
    overwrite: bool = False,
) -> Path:
    """Write `size` random posts to the sheet `output`, with their own columns and an empty `label`.

    Args:
        corpus: the posts, or their predictions. The sheet never shows those.
        by: columns whose groups each get the same number of posts, as far as they have them.
        labels: the choices in a workbook's drop-down. Predictions bring their own.
        exclude: earlier sheets, whose posts are not drawn again.
    """
    by, earlier = listed(by), listed(exclude)
    choices = [x.strip() for x in labels.split(",") if x.strip()] if isinstance(labels, str) else listed(labels)
    size = int(size)
    if not 1 <= size <= MAX_SIZE or seed < 0:
        raise StanceMoEError(f"--size must be from 1 to {MAX_SIZE:,}, and --seed 0 or more.")
    path = destination(output, [corpus, *earlier], overwrite)
    assert path is not None
    entries = read_sheets(earlier, columns, coded=False)
    with open_table(corpus, columns.encoding, expected=[*columns.names, *by]) as table:
        text = choose_columns(table, columns, ["text"])["text"]
        strata = [find_column(table, name, "--by") for name in by]
        # Another sheet gets other random numbers, or it would favour the posts that the first nearly drew.
        options = zlib.crc32(
            repr((size, [table.columns[x] for x in strata], [x.fingerprint for x in entries])).encode()
        )
        reservoir = _Reservoir(table, text, strata, size, Matcher(entries, table, text), [int(seed), options])
    for notice in table.notices:
        logger.warning(notice)
    drawn, chances, excluded = reservoir.draw()
    posts = reservoir.counts.total()
    name = zlib.crc32(repr([(post.place, post.key) for post, _ in drawn]).encode())
    draw = Draw(f"{name:08x}", len(drawn), posts, excluded, tuple(table.columns[column] for column in strata))

    guesses = model_columns(table.columns)
    replaced = {i for i, name in enumerate(table.columns) if name.strip().casefold() in (LABEL, *RECORD_COLUMNS)}
    if replaced - {text}:
        logger.warning(
            f"The sheet leaves out the corpus's own {table.columns[min(replaced)]!r}, so that coding is blind."
        )
    own = [index for index in range(len(table.columns)) if index not in {text, *guesses, *replaced}]
    # Chances that differ by the model's guess would show it. Estimates work them out again anyway.
    record = [name for name in RECORD_COLUMNS if name != CHANCE or not guesses & set(strata)]
    header = [table.columns[text], LABEL, *(table.columns[index] for index in own), *record]
    rows: list[list[Any]] = []
    for order, (post, stratum) in enumerate(drawn, 1):
        identity = Identity(post.place, fingerprint(post.row.text(text)))
        noted = [order, str(identity), str(draw), chances[stratum]][: len(record)]
        rows.append([post.row.text(text), None, *(post.row.values[index] for index in own), *noted])
    choices = choices or reservoir.labels
    if path.suffix.lower() == ".xlsx":
        from .estimation.coding_sheet import write_coding_sheet

        write_coding_sheet(path, header, rows, choices)
        if not choices:
            logger.info("Name the labels with --labels to get a drop-down of them.")
    else:
        write_table(path, header, rows, {x: table.types[x] for x in header[2:] if x in table.types})
    remember(path)
    _say_precision(path, Counter(stratum for _, stratum in drawn), reservoir.counts, excluded)
    return path


class _Reservoir:
    """One pass that keeps, for each stratum, only the posts that may yet be drawn."""

    def __init__(
        self, table: Table, text: int, strata: list[int], size: int, earlier: Matcher, seed: list[int]
    ) -> None:
        self.name, self.size, self.earlier, self.random = table.name, size, earlier, np.random.default_rng(seed)
        self.counts: Counter[tuple[str, ...]] = Counter()
        self.heaps: dict[tuple[str, ...], list[Drawn]] = defaultdict(list)
        self.labels = list(score_columns(table))
        self.strata_of_earlier: dict[int, tuple[str, ...]] = {}
        numbers, said = optional_column(table, "prediction_row"), optional_column(table, "predicted_label")
        spare, guessed = len(earlier.entries), set[str]()
        room = size + spare
        for batch in batches(table):
            if said is not None and len(guessed) <= MAX_LABELS:
                guessed |= {cell.strip() for cell in set(batch.texts(said))} - {""}
            places = numbered(batch, numbers)[0]
            matched, keys = set(earlier.see(batch, places)), self.random.random(len(batch)).tolist()
            groups = (
                zip(*(map(str.strip, batch.texts(column)) for column in strata), strict=True) if strata else repeat(())
            )
            for offset, (post, key, stratum) in enumerate(zip(batch.texts(text), keys, groups, strict=False)):
                if skip_reason({"text": post}):
                    continue
                self.counts[stratum] += 1
                if offset in matched:
                    self.strata_of_earlier[batch.start + offset] = stratum
                if len(heap := self.heaps[stratum]) < room or key > heap[0].key:
                    heappush(heap, Drawn(key, batch.start + offset, places[offset], batch.rows[offset]))
            if len(self.counts) > size:
                raise StanceMoEError(
                    f"--by makes more groups than the {size:,} posts to draw. Give a coarser column or raise --size."
                )
            # More rows can only lower each stratum's part of the sample.
            if self.counts.total() >= size + spare:
                room = min(room, even_level(np.array(list(self.counts.values())), size + spare) + spare)
            for heap in self.heaps.values():
                while len(heap) > room:
                    heappop(heap)
        if not self.labels and len(guessed) <= MAX_LABELS:
            self.labels = sorted(set(usual_spellings(sorted(guessed)).values()))

    def draw(self) -> tuple[list[tuple[Drawn, tuple[str, ...]]], dict[tuple[str, ...], float], int]:
        """The posts with their strata, in an order of which any beginning is an even random sample too.

        Also each stratum's chance of being drawn, and the number of posts excluded.
        """
        gone = set(self.earlier.rows().tolist()) & self.strata_of_earlier.keys()
        left = self.counts - Counter(self.strata_of_earlier[position] for position in gone)
        turns = [
            (turn, self.random.random(), post, stratum)
            for stratum, heap in self.heaps.items()
            for turn, post in enumerate(post for post in sorted(heap, reverse=True) if post.position not in gone)
        ]
        if not turns:
            raise StanceMoEError(f"{self.name} has no post left to draw. Check the file, and --exclude.")
        drawn = [(post, stratum) for _, _, post, stratum in sorted(turns)[: self.size]]
        taken = Counter(stratum for _, stratum in drawn)
        return drawn, {stratum: count / left[stratum] for stratum, count in taken.items()}, len(gone)


def _say_precision(path: Path, taken: Counter, counts: Counter, excluded: int) -> None:
    """For a share near a half, which is the hardest, as if the earlier sheets were spread as this one is."""
    sizes = np.array(list(counts.values()))
    coded = np.clip(np.array([taken[stratum] for stratum in counts]) * (1 + excluded / taken.total()), 1, sizes)
    variances = 0.25 * (1 / coded - 1 / sizes)
    whole, worst = 196 * np.sqrt([(sizes / sizes.sum()) ** 2 @ variances, variances.max()])
    groups = f", and one within a group to ±{min(worst, 50):.0f}" if len(sizes) > 1 else ""
    logger.info(
        f"Wrote {taken.total():,} of {counts.total():,} posts to {path}. Fill in the column `label` from the top, "
        f"skipping none.\n{'With the earlier sheets, they' if excluded else 'They'} give a share to about "
        f"±{whole:.1f} points with 95% confidence{groups}. A good model narrows that, to about ±{whole / 2**0.5:.1f} "
        "if it explains half of the labels' variance."
    )
