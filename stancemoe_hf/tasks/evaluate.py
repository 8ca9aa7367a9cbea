"""Score a model on labelled posts."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data import USUAL_COLUMNS, Columns, Posts, Source, read_posts
from ..runtime.progress import progress_bar
from ..scoring.corpus import WINDOW_ROWS, missing_target, target_in_force
from ..scoring.output import Tally
from ..scoring.pace import announce_duration
from ..scoring.predictor import scorer_for
from ..scoring.scorer import Scorer
from ..stats.coders import coder_agreement
from ..stats.metrics import score
from ..store.held_out import HeldOut

logger = logging.getLogger(__name__)


def evaluate(
    model: str | Path | Scorer,
    source: Source | Sequence[Source],
    *,
    columns: Columns = USUAL_COLUMNS,
    target: str | None = None,
    ask: str | Path | None = None,
    precision: str = "auto",
) -> dict[str, Any]:
    """Accuracy and macro precision, recall and F1 with intervals, also by class and by target, and the confusions.

    `target` is one target for all rows. For a model that has no target, `columns.target` only divides the scores.
    The intervals resample the groups of `columns.group` whole. `ask` is the large model of a cascade.
    """
    scorer = scorer_for(model, precision, ask)
    target = target_in_force(scorer, target)
    posts = read_posts(
        source,
        columns,
        with_targets=target is None and (scorer.needs_target or bool(columns.target)),
        target=target or scorer.question.target,
        known_labels=scorer.labels,
        trained_on=scorer.trained_on,
    )
    targets = [target] * len(posts) if target else posts.targets if scorer.needs_target else None
    if scorer.needs_target and targets is None:
        raise missing_target("the data")
    if targets or scorer.question.target:
        for each in dict.fromkeys(targets or posts.targets or ()):
            scorer.check_target(each)
    for reason, count in Counter(reason for _, reason in posts.skipped).items():
        first = next(origin for origin, why in posts.skipped if why == reason)
        logger.warning(f"Left out {count:,} row(s) with a {reason}, the first at {first}.")
    seen = _count_training_rows(scorer, posts, targets)

    announce_duration(scorer, posts.texts, targets, len(posts))
    predicted: list[int] = []
    tally = Tally()
    with progress_bar("Labelling", total=len(posts)) as bar:
        for start in range(0, len(posts), WINDOW_ROWS):
            window = slice(start, start + WINDOW_ROWS)
            predicted.extend(tally.add(scorer(posts.texts[window], targets and targets[window])).label_ids)
            bar.update(len(predicted) - start)
    tally.report()
    gold = [scorer.labels.index(label) for label in posts.labels or ()]
    scores = score(np.array(gold), np.array(predicted), scorer.labels, posts.targets, posts.groups)
    if coders := coder_agreement(posts, [scorer.labels[index] for index in predicted]):
        scores["coders"] = coders
    return scores | {"training_rows": seen}


def _count_training_rows(scorer: Scorer, posts: Posts, targets: list[str] | None) -> int | None:
    """How many of the posts the model learnt from, said aloud. Without its run record, that is unknown."""
    held_out = (scorer.name and HeldOut.find(scorer.name)) or HeldOut.by_id(scorer.identity.partition("+")[0])
    if not held_out:
        return None
    known = held_out.trained_on(posts.texts, targets)[0]
    if known.any():
        logger.warning(
            f"{known.sum():,} of the {len(posts):,} rows are training posts or copies of them (first at "
            f"{posts.origins[known.argmax()]}), so these scores are too high. Evaluate on posts that the model "
            "never saw."
        )
    return int(known.sum())
