"""Score a model on labelled posts."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data import USUAL_COLUMNS, Columns, Source, read_posts
from ..runtime.progress import progress_bar
from ..scoring.request import WINDOW_ROWS, missing_target, target_in_force

logger = logging.getLogger(__name__)


def evaluate(
    model: str | Path,
    source: Source | Sequence[Source],
    *,
    columns: Columns = USUAL_COLUMNS,
    target: str | None = None,
    precision: str = "auto",
) -> dict[str, Any]:
    """Accuracy and macro precision, recall and F1 with intervals, also by class and by target, and the confusions.

    `target` is one target for all rows. For a model that reads no target, `columns.target` only divides the scores.
    """
    from ..scoring.predictor import Predictor
    from ..stats.metrics import score

    predictor = Predictor(model, precision=precision)
    target = target_in_force(predictor, target)
    posts = read_posts(
        source,
        columns,
        with_targets=target is None and (predictor.needs_target or columns.target is not None),
        known_labels=predictor.labels,
        trained_on=predictor.trained_on,
    )
    targets = [target] * len(posts) if target else posts.targets if predictor.needs_target else None
    if predictor.needs_target and targets is None:
        raise missing_target("the data")
    for reason, count in Counter(reason for _, reason in posts.skipped).items():
        first = next(origin for origin, why in posts.skipped if why == reason)
        logger.warning(f"Left out {count:,} row(s) with a {reason}, the first at {first}.")

    predicted: list[int] = []
    with progress_bar("Labelling", total=len(posts)) as bar:
        for start in range(0, len(posts), WINDOW_ROWS):
            window = slice(start, start + WINDOW_ROWS)
            predicted.extend(predictor(posts.texts[window], targets and targets[window]).label_ids)
            bar.update(len(predicted) - start)
    gold = [predictor.labels.index(label) for label in posts.labels or ()]
    return score(np.array(gold), np.array(predicted), predictor.labels, posts.targets)
