"""How fast a scorer is here, and how long a run will take."""

import logging
import time
from collections.abc import Sequence

from .scorer import Scorer

logger = logging.getLogger(__name__)

FIRST_SAMPLE = 16
ENOUGH_SECONDS = 2
LONG_RUN_SECONDS = 120
FASTER_ROUTE_SECONDS = 3600  # making a compact model takes about as long


def posts_a_second(
    scorer: Scorer, texts: Sequence[str], targets: Sequence[str] | None, at_least: float = float("inf")
) -> float:
    """Timed on ever larger samples, until one is long enough to trust or has reached the rate `at_least`."""
    size = FIRST_SAMPLE
    while True:
        step, start = max(1, len(texts) // size), time.perf_counter()
        sample = texts[::step][:size]
        scorer(sample, targets and targets[::step][:size])
        seconds = time.perf_counter() - start
        if seconds >= ENOUGH_SECONDS or size >= len(texts) or len(sample) / seconds >= at_least:
            return len(sample) / seconds
        size *= 4


def announce_duration(
    scorer: Scorer, texts: Sequence[str], targets: Sequence[str] | None, count: int, advise: bool = True
) -> None:
    """Before `count` posts like `texts` are labelled, say how long that will take, if it is long."""
    if count < 16 * FIRST_SAMPLE or not texts:
        return
    rate = posts_a_second(scorer, texts, targets, count / LONG_RUN_SECONDS)
    if (seconds := count / rate) > LONG_RUN_SECONDS:
        logger.info(f"Labelling will take about {duration(seconds)}, at {rate:,.1f} posts a second.")
    if advise and seconds > FASTER_ROUTE_SECONDS and scorer.faster_route:
        logger.info(scorer.faster_route.strip())


def duration(seconds: float) -> str:
    units = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "seconds")
    return f"{seconds / units[unit]:,.0f} {unit}"
