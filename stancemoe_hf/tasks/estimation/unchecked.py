"""Shares with no checked sample: corrected by the model's errors on its labelled posts, if the corpus is like them."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import heappush, heapreplace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data import local_path
from ...data.duplicates import name_key
from ...model.errors import StanceMoEError
from ...scoring.cascade import held_out_scores
from ...stats.likeness import Likeness
from ...stats.prevalence import Correction, soften
from ...store.compact_record import load_record
from ...store.held_out import HeldOut
from ...store.run_record import Scored
from .batches import Batch
from .inputs import Inputs, Reading, open_inputs
from .predictions import ABSENT, FROM_PREDICT
from .variables import Group, Variable

logger = logging.getLogger(__name__)

MIN_TARGET_POSTS = 5  # of each label, for a target to get a correction of its own
COMPARED_POSTS = 3000  # of the corpus, drawn at random
COMPARED_CHARACTERS = 2000  # of each
DOUBTFUL_SHARE = 0.05  # of a group, past which its shares are withheld
OTHER_TARGETS, NEW_TARGETS = "\0others", "\0new"


def sample_advice(inputs: Inputs) -> str:
    file = shlex.quote(str(local_path(inputs.predictions) or "PREDICTIONS"))
    named = f" --text-column {shlex.quote(inputs.columns.text)}" if inputs.columns.text else ""
    return f"Run `stancemoe sample {file}{named} --output sheet.xlsx`, code that sheet, and pass it with --checked."


class Labelled(NamedTuple):
    """Posts that the model was judged on, and not trained on."""

    gold: NDArray
    scores: NDArray
    targets: NDArray | None
    texts: list[str] | None


@dataclass
class _TextSample:
    """A random sample of the corpus's posts, in bounded memory."""

    column: int
    heap: list[tuple[float, int, str]] = field(default_factory=list)  # a random key, the row's index, its post
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def see(self, batch: Batch, _: Sequence[int]) -> None:
        for offset, key in enumerate(self.random.random(len(batch)).tolist()):
            if len(self.heap) < COMPARED_POSTS or key > self.heap[0][0]:
                post = key, batch.start + offset, batch.texts(self.column)[offset][:COMPARED_CHARACTERS]
                (heappush if len(self.heap) < COMPARED_POSTS else heapreplace)(self.heap, post)


@dataclass
class UncheckedCorpus:
    inputs: Inputs
    reading: Reading
    labelled: Labelled
    targets: Variable | None
    texts: dict[int, str] | None  # of some rows

    @property
    def labels(self) -> list[str]:
        return self.reading.predictions.labels

    def shares(self, groups: list[Group], assume_alike: bool) -> NDArray:
        """(groups, share low high, labels), with NaN where they are withheld."""
        weights, scores = self.reading.weights, soften(self.reading.predictions.scores)
        member = np.empty(len(weights), dtype=int)
        for number, group in enumerate(groups):
            member[group.rows] = number
        totals = np.bincount(member, weights)
        share, below, above = np.zeros((3, len(groups), scores.shape[1]))
        doubtful, misfit, reasons = np.zeros(len(groups)), np.zeros(len(groups), dtype=bool), []
        for part, rows, labelled in self._parts():
            present, own = np.unique(member[rows], return_inverse=True)
            sums = np.bincount(own, weights[rows])
            means = np.stack([np.bincount(own, weights[rows] * x) for x in scores[rows].T], 1) / sums[:, None]
            correction = Correction(self.labelled.gold[labelled], self.labelled.scores[labelled])
            found = correction(means, sums**2 / self._squares(rows, own))
            # Each target has a correction of its own, so their errors are independent.
            size = (sums / totals[present])[:, None]
            share[present] += size * found.share
            below[present] += (size * (found.share - found.low)) ** 2
            above[present] += (size * (found.high - found.share)) ** 2
            misfit[present] |= found.misfit
            if not assume_alike:
                unlike, reason = self._unlike(part, rows, labelled, own)
                if not unlike.any() and (unlike := found.misfit).any():
                    reason = "the scores fit no mix of the labelled stances"
                doubtful[present] += size[:, 0] * (unlike | found.misfit)
                reasons += [reason] * bool((size[unlike] > 0).any())
        figures = np.stack([share, share - np.sqrt(below), share + np.sqrt(above)], 1).clip(0, 1)
        figures[(withheld := doubtful > DOUBTFUL_SHARE) | (totals == 0)] = np.nan
        if withheld.any():
            first = groups[withheld.argmax()].name[:60]
            where = "" if withheld.all() else f" for {withheld.sum():,} group(s), the first {first!r}"
            logger.warning(
                f"No corrected shares are given{where}: {reasons[0]}.\n{sample_advice(self.inputs)} "
                "Or pass --assume-alike to rely on the model's errors on its labelled posts all the same."
            )
        elif assume_alike and misfit.any():
            logger.warning("Some scores fit no mix of the labelled stances, so do not trust these shares.")
        return figures

    def describe(self) -> str:
        return (
            f"A classifier scored {len(self.reading.predictions):,} posts. Its mean scores were corrected by its "
            f"errors on {len(self.labelled.gold):,} labelled posts that it was not trained on (adjusted counting)."
            + f" Posts are weighted by {self.inputs.weight}." * bool(self.inputs.weight)
            + f" Intervals count each {self.inputs.cluster} as one post." * bool(self.inputs.cluster)
            + " These shares assume that each stance is expressed in the corpus, and in each group, as it is in the "
            "labelled posts, so that only the balance differs. The 95% intervals count sampling and the uncertainty "
            "of the correction, not a change of topic, period or language."
        )

    def _parts(self) -> list[tuple[str, NDArray, NDArray]]:
        """The corpus's and the labelled rows of each target that has enough, since errors differ much by target."""
        gold, everything, weighty = self.labelled.gold, np.arange(len(self.labelled.gold)), self.reading.weights > 0
        if self.targets is None or self.labelled.targets is None:
            return [(OTHER_TARGETS, np.flatnonzero(weighty), everything)]
        known = defaultdict(list)
        for row, target in enumerate(self.labelled.targets):
            known[target].append(row)
        enough = {
            target: np.array(rows)
            for target, rows in known.items()
            if np.bincount(gold[rows], minlength=gold.max() + 1).min() >= MIN_TARGET_POSTS
        }
        keys = map(name_key, self.targets.values)
        parts = self.targets.recoded([x if x in enough else OTHER_TARGETS if x in known else NEW_TARGETS for x in keys])
        return [
            (part, rows, enough.get(part, everything))
            for code, part in enumerate(parts.values)
            if len(rows := np.flatnonzero((parts.codes == code) & weighty))
        ]

    def _squares(self, rows: NDArray, groups: NDArray) -> NDArray:
        """For each group's effective number of posts. Nothing shows how alike a cluster is, so it counts once."""
        weights, clusters = self.reading.weights[rows], self.reading.clusters
        if clusters is None:
            return np.bincount(groups, weights**2)
        pairs, pair = np.unique(clusters[rows].astype(np.int64) * (groups.max() + 1) + groups, return_inverse=True)
        return np.bincount(pairs % (groups.max() + 1), np.bincount(pair, weights) ** 2)

    def _unlike(self, part: str, rows: NDArray, labelled: NDArray, groups: NDArray) -> tuple[NDArray, str]:
        """For each group, whether its posts cannot be taken as like the labelled ones, and why."""
        every = np.ones(groups.max() + 1, dtype=bool)
        if part == NEW_TARGETS:
            return every, "some posts are about a target that the model was not trained on"
        if self.labelled.texts is None:
            return every, "the labelled posts are not on this computer, so the corpus cannot be compared with them"
        if self.texts is None:
            return (
                every,
                "the predictions have no column of posts (see --text-column) to compare with the labelled ones",
            )
        drawn = np.flatnonzero(np.isin(rows, list(self.texts)))
        texts = [self.labelled.texts[row][:COMPARED_CHARACTERS] for row in labelled]
        likeness = Likeness(texts, self.labelled.gold[labelled], [self.texts[row] for row in rows[drawn]])
        if not likeness.testable:
            return every, "there are too few different posts to compare with the labelled ones"
        if likeness.differs():
            return every, "the posts' words clearly differ from the labelled posts', whatever the balance of stances"
        unlike = ~every
        for group in np.unique(groups[drawn]):
            unlike[group] = likeness.differs(groups[drawn] == group)
        return unlike, "their words clearly differ from the labelled posts', whatever the balance of stances"


def read_unchecked(inputs: Inputs, target: str | None) -> UncheckedCorpus:
    if inputs.model is None:
        raise StanceMoEError(f"Without a MODEL, only a checked sample can show the errors.\n{sample_advice(inputs)}")
    with open_inputs(inputs) as opened:
        if opened.held_out is None:
            raise StanceMoEError(
                f"The errors of {inputs.model} are unknown: it has no record of labelled posts, as a zero-shot model "
                f"or one on the Hub has none.\n{sample_advice(inputs)}"
            )
        sample = None if opened.text is None else _TextSample(opened.text)
        reading = opened.read(*([sample.see] if sample else []))
    predictions = reading.predictions
    if (wrong := (np.abs(predictions.scores.sum(1) - 1) > 1e-3) | (predictions.scores.min(1) < 0)).any():
        raise StanceMoEError(
            f"The scores in data row {predictions.rows[wrong.argmax()] + 1:,} of {predictions.name} do not sum to 1.\n"
            f"{FROM_PREDICT}, with its scores unrounded."
        )
    targets = None if opened.target is None else reading.others[opened.target]
    if target is not None:
        targets = Variable("target", np.zeros(len(predictions), dtype=int), [target])
    texts = None
    if sample:
        places = predictions.among(np.array([row for _, row, _ in sample.heap])).tolist()
        texts = {place: text for place, (*_, text) in zip(places, sample.heap, strict=True) if place != ABSENT}
    if opened.provenance.is_cascade:
        labelled = _labelled(held_out_scores(inputs.model, min(opened.provenance.models)), None)
    else:
        labelled = _labelled(opened.held_out, load_record(inputs.model).test)
    return UncheckedCorpus(inputs, reading, labelled, targets, texts)


def _labelled(held_out: HeldOut, test: Scored | None) -> Labelled:
    gold, scores, targets, texts = held_out.gold, held_out.probabilities, held_out.targets, held_out.texts
    # Test rows join the out-of-fold ones: they narrow the intervals, and were scored just as the corpus was.
    if test is not None:
        gold, scores = np.concatenate([gold, test.gold]), np.concatenate([scores, test.probabilities])
        targets, texts = targets and [*targets, *(test.posts.targets or [])], texts and [*texts, *test.posts.texts]
    sizes = np.bincount(gold, minlength=len(held_out.labels))
    if sizes.min() < 2:
        raise StanceMoEError(
            f"The model's errors on {held_out.labels[sizes.argmin()]!r} are unknown: it was judged on "
            f"{sizes.min()} such post(s). Train again with more of them, or use --checked."
        )
    return Labelled(gold, scores, np.array([name_key(target) for target in targets]) if targets else None, texts)
