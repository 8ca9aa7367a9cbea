"""What a student is taught, and what is kept from it."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import Columns, Posts, Source, read_posts
from ..data.labelled import LabelledData
from ..data.splits import assign_folds, post_keys, without
from ..model.errors import StanceMoEError
from ..runtime.files import write_array
from ..runtime.progress import progress_bar
from ..scoring.predictor import Predictor
from ..store.run_record import RunRecord

logger = logging.getLogger(__name__)

HELD_OUT = 10  # one row in this many is kept from the student
MAX_UNLABELLED = 200_000
TEACHER_CHUNK = 256


@dataclass
class Lessons:
    """What a student learns from, and what is kept back to judge it."""

    labelled: Posts
    unlabelled: Posts | None
    judged: LabelledData  # labelled rows that calibrate the student, and the test rows
    unseen: Posts | None  # unlabelled rows, which neither model is trained on


def plan_lessons(
    record: RunRecord, unlabelled: Source | None, test: Source | None, columns: Columns, seed: int
) -> Lessons:
    posts, test_posts = record.data.posts, record.data.test

    def read(source: Source, **options: Any) -> Posts:
        found = read_posts(source, columns, with_targets=bool(posts.targets), trained_on=posts.columns, **options)
        if posts.targets and not found.targets:
            raise StanceMoEError("The model needs a target with each post. Name its column with --target-column.")
        return found

    if test is not None:
        test_posts = read(test, known_labels=record.data.labels)
        fresh = without(test_posts, posts, "trained on")
        if len(fresh) < len(test_posts):
            logger.warning("%d test rows were trained on, so they are left out.", len(test_posts) - len(fresh))
        test_posts = fresh if len(fresh) else None
    # Groups are ignored: the held-out rows must be few, and must be like the rest.
    parts = max(2, min(HELD_OUT, len(posts) // 4, max(Counter(posts.labels).values())))
    held = assign_folds(replace(posts, groups=None), parts, seed) == 0
    judged = LabelledData(record.data.labels, posts.take(np.flatnonzero(held)), np.zeros(held.sum(), int), test_posts)
    lessons = Lessons(posts.take(np.flatnonzero(~held)), None, judged, None)
    if unlabelled is not None:
        extra = read(unlabelled, labelled=False)
        for known in filter(None, (posts, test_posts)):
            extra = without(extra, known, "labelled")
        if not extra:
            logger.warning("Every unlabelled post is a training or test post already, so none is added.")
        if len(extra) > MAX_UNLABELLED:
            logger.info("Using a random %s of the %s unlabelled posts.", f"{MAX_UNLABELLED:,}", f"{len(extra):,}")
        order = np.random.default_rng(seed).permutation(len(extra))[:MAX_UNLABELLED]
        lessons.unseen = extra.take(order[: min(len(order) // HELD_OUT, 1000)])
        lessons.unlabelled = without(extra.take(order), lessons.unseen, "held out")
    return lessons


def teachers_answers(teacher: Predictor, record: RunRecord, lessons: Lessons, folder: Path) -> tuple[Posts, NDArray]:
    """The student's training posts, and the probabilities that it should give them."""
    posts, extra = lessons.labelled, lessons.unlabelled
    # The ensemble has its training posts by heart. What it really makes of them is in the out-of-fold scores.
    scores = dict(zip(post_keys(record.out_of_fold.posts), record.out_of_fold.probabilities, strict=True))
    gold = np.eye(len(teacher.labels))[record.data.ids(posts)]
    answers = [np.array([(own + scores.get(key, own)) / 2 for key, own in zip(post_keys(posts), gold, strict=True)])]
    if not extra:
        return posts, answers[0]
    with progress_bar("Ensemble", total=len(extra)) as bar:
        for start in range(0, len(extra), TEACHER_CHUNK):
            chunk = extra.take(range(start, min(start + TEACHER_CHUNK, len(extra))))
            if not (kept := folder / "teacher" / f"{start}.npy").exists():  # a stopped run picks these up
                write_array(kept, teacher(chunk.texts, chunk.targets).probabilities)
            answers.append(np.load(kept))
            bar.update(len(chunk))
    targets = posts.targets and extra.targets and posts.targets + extra.targets
    return replace(posts, texts=posts.texts + extra.texts, targets=targets), np.concatenate(answers)
