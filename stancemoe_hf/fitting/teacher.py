"""The posts that a student is taught, the teacher's scores for them, and the posts that are held out to test it."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..data import Columns, Posts, Source, read_posts
from ..data.labelled import LabelledData
from ..data.splits import assign_folds, without
from ..model.errors import StanceMoEError
from ..model.question import Question
from ..runtime.progress import progress_bar
from ..scoring.pace import announce_duration
from ..scoring.resuming import SavedWindows, posts_digest
from ..scoring.scorer import Scorer
from ..store.run_record import RunRecord

logger = logging.getLogger(__name__)

HELD_OUT = 10  # one row in this many is kept from the student
MAX_HELD_OUT = 1000  # of the unlabelled posts
MAX_UNLABELLED = 200_000
MIN_POSTS = 3 * HELD_OUT  # labelled or not
TEACHER_CHUNK = 256
POSTS_TO_DROP_THE_WORDING = 1000  # with fewer, the student needs what its encoder makes of the hypothesis


@dataclass
class DistillationData:
    labelled: LabelledData  # the teacher's training rows, of which a zero-shot model has none, and the test rows
    held_out_rows: NDArray  # those that are kept from the student
    unlabelled: Posts
    held_out_unlabelled: Posts  # neither model is trained on these

    @property
    def taught_rows(self) -> NDArray:
        return np.setdiff1d(np.arange(len(self.labelled.posts)), self.held_out_rows)

    @property
    def taught(self) -> Posts:
        """The labelled posts first."""
        return _joined(self.labelled.posts.take(self.taught_rows), self.unlabelled)

    @property
    def held_out(self) -> Posts:
        """The labelled posts first."""
        return _joined(self.labelled.posts.take(self.held_out_rows), self.held_out_unlabelled)


def split_for_student(
    teacher: Scorer,
    record: RunRecord | None,
    unlabelled: Source | None,
    test: Source | None,
    columns: Columns,
    seed: int,
) -> DistillationData:
    def read(source: Source, labelled: bool) -> Posts:
        found = read_posts(
            source,
            columns,
            labelled=labelled,
            with_targets=teacher.needs_target,
            target=teacher.question.target,
            known_labels=teacher.labels,
            trained_on=teacher.trained_on,
        )
        if teacher.needs_target and not found.targets:
            raise StanceMoEError("The model needs a target with each post. Name its column with --target-column.")
        return found if teacher.needs_target else replace(found, targets=None)

    nothing = Posts([], [], None, None, [], [], teacher.trained_on)
    data = record.data if record else LabelledData(teacher.labels, nothing, np.zeros(0, int))
    if test is not None:
        given = read(test, True)
        if len(fresh := without(given, data.posts, "trained on")) < len(given):
            logger.warning("%d test rows were trained on, so they are left out.", len(given) - len(fresh))
        data = replace(data, test=fresh if len(fresh) else None)
    extra = nothing if unlabelled is None else read(unlabelled, False)
    for known in filter(None, (data.posts, data.test)):
        extra = without(extra, known, "labelled")
    if not record and not extra:
        raise StanceMoEError(
            f"{teacher.name} has no run record with labelled posts, so the student can learn only from its answers. "
            "Give --unlabelled a file of posts: a few thousand is a good start."
        )
    if len(data.posts) + len(extra) < MIN_POSTS:
        raise StanceMoEError(
            f"A student cannot learn from {len(data.posts) + len(extra)} posts. "
            "Give --unlabelled a file of more: a few thousand is a good start."
        )
    if unlabelled is not None and not extra:
        logger.warning("Every unlabelled post is a training or test post already, so none is added.")
    if len(extra) > MAX_UNLABELLED:
        logger.info("Using a random %s of the %s unlabelled posts.", f"{MAX_UNLABELLED:,}", f"{len(extra):,}")
    order = np.random.default_rng(seed).permutation(len(extra))[:MAX_UNLABELLED]
    unseen = extra.take(order[: min(len(order) // HELD_OUT, MAX_HELD_OUT)])
    if not (taught := without(extra.take(order), unseen, "held out")) and not record:
        raise StanceMoEError("The unlabelled posts are copies of a few. Give --unlabelled a file of different posts.")
    return DistillationData(data, _held_out_rows(record, seed) if record else data.folds, taught, unseen)


def student_question(teacher: Question, posts: int) -> Question:
    """The student reads one hypothesis. Words that are the same for every post only cost time, and can be left out."""
    if posts >= POSTS_TO_DROP_THE_WORDING:
        return replace(teacher, hypotheses=("{target}" if teacher.needs_target else "",))
    return replace(teacher, hypotheses=(max(teacher.hypotheses, key=lambda sentence: "{target}" in sentence),))


def soft_labels(teacher: Scorer, record: RunRecord | None, data: DistillationData, folder: Path) -> NDArray:
    """The probabilities that the student should give to `data.taught`."""
    unlabelled = teacher_probabilities(teacher, data.unlabelled, folder)
    if record is None:
        return unlabelled
    # The ensemble has its training posts by heart. What it really makes of them is in the out-of-fold scores.
    gold, scores = np.eye(len(teacher.labels))[record.gold], record.out_of_fold.probabilities
    kept = np.isin(np.arange(len(gold)), record.kept_rows)[:, None]
    return np.concatenate([np.where(kept, (gold + scores) / 2, gold)[data.taught_rows], unlabelled])


def teacher_probabilities(teacher: Scorer, posts: Posts, folder: Path) -> NDArray:
    """They are saved in `folder` as they come, for a run that is stopped."""
    saved = SavedWindows(folder, teacher)
    finished, found = saved.finished(), [np.empty((0, len(teacher.labels)))]
    announce_duration(teacher, posts.texts, posts.targets, len(posts) - TEACHER_CHUNK * len(finished), advise=False)
    with progress_bar("Teacher", total=len(posts)) as bar:
        for start in range(0, len(posts), TEACHER_CHUNK):
            chunk = posts.take(range(start, min(start + TEACHER_CHUNK, len(posts))))
            if (digest := posts_digest(chunk.texts, chunk.targets)) not in finished:
                saved.save(digest, teacher(chunk.texts, chunk.targets))
            found.append(saved.load(digest).probabilities)
            bar.update(len(chunk))
    return np.concatenate(found)


def _held_out_rows(record: RunRecord, seed: int) -> NDArray:
    """Groups are ignored: these rows must be few, and must be like the rest. A failed fold's scores show nothing."""
    posts = record.data.posts
    parts = max(2, min(HELD_OUT, len(posts) // 4, max(Counter(posts.labels).values())))
    rows = np.flatnonzero(assign_folds(replace(posts, groups=None), parts, seed) == 0)
    return sound if len(sound := np.intersect1d(rows, record.kept_rows)) else rows


def _joined(first: Posts, second: Posts) -> Posts:
    targets = [*(first.targets or []), *(second.targets or [])] or None
    return Posts(first.texts + second.texts, None, targets, None, first.origins + second.origins, [], first.columns)
