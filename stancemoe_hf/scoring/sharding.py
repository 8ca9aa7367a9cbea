"""Deal a corpus's windows to the processes of a launch. Results travel to the first, so no disk need be shared."""

import logging
from itertools import batched, islice
from typing import Any

from ..model.errors import StanceMoEError
from ..runtime.processes import rank_and_size
from ..runtime.progress import progress_bar
from .corpus import Corpus, CorpusSummary
from .pace import announce_duration
from .resuming import SavedWindows

logger = logging.getLogger(__name__)


def label_windows(corpus: Corpus, summary: CorpusSummary, saved: SavedWindows | None) -> None:
    """Label the windows that are not yet in `saved`, which only the first process has. All must call this."""
    rank, size = rank_and_size()
    if len(set(_gather((summary.digest, corpus.scorer.fingerprint)))) > 1:
        raise StanceMoEError(
            "The processes of this run differ. Give every machine the same input, model and --precision."
        )
    if size > 1:
        logger.info(f"The rows are shared between {size} processes.")
    finished = _gather(saved and saved.finished())[0]
    done = sum(len(window.rows) for window in corpus.windows() if window.digest in finished) if finished else 0
    if done:
        logger.info(f"Going on from an earlier run: {done:,} of {summary.rows:,} rows are done.")
    if rank == 0:
        announce_run(corpus, (summary.rows - max(done, summary.skipped)) // size)

    waiting = (window for window in corpus.windows() if window.digest not in finished)
    with progress_bar("Labelling", total=summary.rows, initial=done, delay=0) as bar:
        for deal in batched(waiting, size):
            results = _gather(corpus.predictions(deal[rank]) if rank < len(deal) else None)
            for window, result in zip(deal, results, strict=False):
                if saved:
                    saved.save(window.digest, result)
                bar.update(len(window.rows))


def announce_run(corpus: Corpus, count: int) -> None:
    for window in islice(corpus.windows(), 1):
        announce_duration(corpus.scorer, window.texts, window.targets, count)


def _gather(value: Any) -> list[Any]:
    """Every process's value, by rank."""
    if rank_and_size()[1] == 1:
        return [value]
    from accelerate.utils import gather_object

    try:
        return gather_object([value])
    except RuntimeError:
        raise StanceMoEError("Another process of this run has stopped. Run the same command again to go on.") from None
