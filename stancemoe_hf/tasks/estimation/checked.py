"""Joins coded sheets to the predictions: who was checked, with what chance, and what the coders said."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from ...data import Source
from ...data.spelling import usual_spellings
from ...data.table import MAX_LABELS
from ...model.errors import StanceMoEError
from ...stats.prediction_powered import Corpus
from ...stats.prevalence import soften
from ...stats.sampling import chances_after, imbalance
from ...store.held_out import HeldOut
from .batches import Batch
from .draws import CHANCE, Draw
from .inputs import MAX_CATEGORIES, Inputs, OpenInputs, Reading, open_inputs
from .matching import Matcher
from .predictions import ABSENT, Predictions
from .sheets import Entry, check_blanks, read_sheets
from .variables import crossed

logger = logging.getLogger(__name__)

MAX_IMBALANCE = 5  # standard errors, which a random sample passes less than once in a million times
TRAINED_EXCESS = 0.1  # by which the checked posts' share of trained ones may pass the corpus's by chance


@dataclass
class CheckedCorpus:
    reading: Reading
    labels: list[str]
    corpus: Corpus
    draws: list[Draw | None]  # None stands for a sheet made by hand
    stated_chances: bool
    trained_on: int  # checked posts

    def check_random(self, groups: NDArray) -> None:
        """What is known of every post can show that a sample is not like the corpus."""

        def differs(values: NDArray) -> bool:
            return imbalance(self.corpus, groups, values) > MAX_IMBALANCE

        by_hand = f" Or, if some had a greater chance, state each one's in a column {CHANCE}." * (None in self.draws)
        remedy = f"by more than chance allows. Draw them with `stancemoe sample`.{by_hand}"
        for name, codes, _ in self.reading.categories:
            if any(differs(codes == code) for code in np.argsort(-np.bincount(codes))[:MAX_CATEGORIES]):
                raise StanceMoEError(f"The checked posts differ from the corpus in {name!r} {remedy}")
        confidence = [] if self.trained_on else [self.corpus.scores.max(1)]  # A fold is surer than its ensemble.
        if any(map(differs, [*self.corpus.scores.T, *confidence])):
            raise StanceMoEError(
                f"The checked posts' scores differ from the corpus's {remedy}\nIf the classifier was trained on them, "
                "give its folder as MODEL (--model for regress), or check other posts."
            )

    def describe(self, inputs: Inputs) -> str:
        """The sample and the estimator, in words for a paper."""
        strata = list(dict.fromkeys(name for draw in self.draws if draw for name in draw.by))
        drawn = f"a random sample, stratified by {' and '.join(strata)}," if strata else "a simple random sample"
        drawn = "a random sample with unequal chances" if self.stated_chances else drawn
        if not self.corpus.scores.any():
            used = "The estimates rest on that sample alone."
        else:
            used = (
                "The estimates correct the scores by their errors in that sample, using prediction-powered inference "
                "with power tuning (PPI++; Angelopoulos et al. 2023)."
            )
        return (
            f"A classifier scored {len(self.corpus.scores):,} posts, and {drawn} of {len(self.corpus.checked):,} of "
            f"them was coded by hand. {used}"
            + f" The {self.trained_on:,} coded posts that it was trained on count by their out-of-fold scores."
            * bool(self.trained_on)
            + f" Posts are weighted by {inputs.weight}." * bool(inputs.weight)
            + f" Intervals allow for clustering by {inputs.cluster}." * bool(inputs.cluster)
        )


def read_checked(inputs: Inputs, sheets: Sequence[Source]) -> CheckedCorpus:
    entries = read_sheets(sheets, inputs.columns)
    if not any(entry.votes for entry in entries):
        raise StanceMoEError(
            "No post of the --checked sheet has a label yet. Fill in its column `label`, from the top."
        )
    draws = list(dict.fromkeys(entry.draw for entry in entries))
    with open_inputs(inputs, [name for draw in draws if draw for name in draw.by], None in draws) as opened:
        matcher, trained = Matcher(entries, opened.table, opened.text), _TrainedRows.wanted(opened, entries)
        reading = opened.read(matcher.see, *([trained.see] if trained else []))
    predictions = reading.predictions
    in_file = matcher.rows(inputs.subset, opened.provenance.numbers is not None)
    _check_same_corpus(entries, in_file, predictions, inputs.subset)
    rows = predictions.among(in_file)
    check_blanks(entries, (rows != ABSENT).tolist(), len(predictions))
    coded = [(entry, row) for entry, row in zip(entries, rows.tolist(), strict=True) if entry.votes and row != ABSENT]
    if not coded:
        raise StanceMoEError(f"None of the coded posts has a prediction in {predictions.name}. Check both files.")
    if left_out := sum(bool(entry.votes) for entry in entries) - len(coded):
        logger.warning(f"Left out {left_out:,} coded post(s) that have no prediction in {predictions.name}.")

    labels, answers = _answers(coded, predictions, closed=opened.reader.ours or _sum_to_one(opened, predictions))
    scores = predictions.scores
    if scores.min() < 0 or scores.max() > 1:  # Percentages or logits serve as well, on the labels' scale.
        scores = (scores - scores.min()) / (np.ptp(scores) or 1)
    scores = np.pad(scores, [(0, 0), (0, len(labels) - scores.shape[1])])
    trained_on = trained.rescore(scores, labels, predictions, ~np.isnan(answers[:, 0])) if trained else 0
    if opened.held_out is None and opened.provenance.saw_labels and not inputs.assume_unseen:
        logger.warning(
            "A trained model made these predictions, and its run record is not here to show whether it saw the checked "
            "posts. So the estimates rest on the coded labels alone. For narrower intervals, give the model's folder "
            "or, if it was not trained on any of them, pass --assume-unseen."
        )
        scores[:] = 0
    strata = {name: reading.others[column] for name, column in opened.also.items()}
    stated = any(entry.chance for entry, _ in coded)
    if stated:
        chances = _stated_chances(coded, len(predictions))
    else:
        chances, before = np.zeros(len(predictions)), np.zeros(len(predictions), dtype=bool)
        for draw in sorted(draws, key=lambda draw: draw.excluded if draw else 0):
            drawn = np.zeros_like(before)
            drawn[[row for entry, row in coded if entry.draw == draw]] = True
            stratum = crossed([strata[name] for name in (draw.by if draw else ())], len(predictions))
            chances, before = chances_after(chances, before, drawn, stratum), before | drawn
    if None in draws and not stated:
        logger.warning(
            "A checked sheet has no record of its draw, so it is taken as a simple random sample of the corpus. "
            "If its posts were picked in any other way, the estimates do not hold: use `stancemoe sample`."
        )
    corpus = Corpus(scores, answers, chances, reading.weights, reading.clusters)
    return CheckedCorpus(reading, labels, corpus, draws, stated, trained_on)


@dataclass
class _TrainedRows:
    """The corpus's rows that the model was trained on. Their scores are too good to show its errors."""

    held_out: HeldOut
    text: int
    target: int | None
    by_student: bool  # Its held-out scores are mostly another model's: its teacher's.
    rows: list[NDArray] = field(default_factory=list)
    scores: list[NDArray] = field(default_factory=list)

    @classmethod
    def wanted(cls, opened: OpenInputs, entries: Sequence[Entry]) -> "_TrainedRows | None":
        """None if no checked post is among them, which saves looking up every row."""
        if opened.held_out is None:
            return None
        texts = [entry.text for entry in entries if entry.votes and entry.text is not None]
        if texts and not opened.held_out.trained_on(texts)[0].any():
            return None
        if opened.text is None:
            raise StanceMoEError(
                f"The model may have been trained on checked posts, and {opened.table.name} lacks the texts that "
                "would show which. Keep the column of posts in it, or name it with --text-column."
            )
        by_student = opened.provenance.is_cascade or opened.held_out.teacher_probabilities is not None
        return cls(opened.held_out, opened.text, opened.target, by_student)

    def see(self, batch: Batch, _: Sequence[int]) -> None:
        targets = None if self.target is None else batch.texts(self.target)
        known, scores = self.held_out.trained_on(batch.texts(self.text), targets)
        self.rows.append(batch.start + np.flatnonzero(known))
        self.scores.append(scores)

    def rescore(self, scores: NDArray, labels: list[str], predictions: Predictions, checked: NDArray) -> int:
        """Put their held-out scores in `scores`, and count those that were checked."""
        rows = predictions.among(np.concatenate(self.rows))
        rows, held_out = rows[rows != ABSENT], np.concatenate(self.scores)[rows != ABSENT]
        for label, own in zip(self.held_out.labels, held_out.T, strict=True):
            if label in labels:
                scores[rows, labels.index(label)] = own
        count = int(checked[rows].sum())
        if count / checked.sum() <= len(rows) / len(scores) + TRAINED_EXCESS:
            return count
        # Now the sample has one scorer's scores and the corpus another's, which must agree on average.
        if not self.by_student:
            scores[:] = soften(scores)
            return count
        logger.warning(
            f"This compact model was taught {count:,} of the checked posts, so they cannot show its errors, and "
            "the estimates rest on the coded labels alone. Check other posts, or predict with its teacher."
        )
        scores[:] = 0
        return 0


def _sum_to_one(opened: OpenInputs, predictions: Predictions) -> bool:
    return len(opened.reader.scores) > 1 and np.allclose(predictions.scores.sum(1), 1, atol=0.02)


def _check_same_corpus(entries: Sequence[Entry], rows: NDArray, predictions: Predictions, subset: bool) -> None:
    way_on = "Give the predictions for the corpus that it was drawn from or, if they are a part of it, pass --subset."
    for draw, sheet in {entry.draw: entry.sheet for entry in entries if entry.draw}.items():
        if len(predictions) > draw.posts:
            raise StanceMoEError(
                f"{sheet} was drawn from {draw.posts:,} posts, but {predictions.name} has {len(predictions):,}, so "
                "some had no chance of being checked. Draw the sample from the whole corpus."
            )
        if predictions.posts < draw.posts and not subset:
            raise StanceMoEError(
                f"{sheet} was drawn from {draw.posts:,} posts, but {predictions.name} has {predictions.posts:,}.\n"
                f"{way_on}"
            )
        if (unknown := draw.excluded - sum(entry.draw != draw for entry in entries)) > draw.posts / 100:
            logger.warning(
                f"The draw of {sheet} excluded {unknown:,} posts that are in no checked sheet. Unless they were a "
                "random sample too, the estimates describe only the other posts."
            )
    absent = [entry for entry, row in zip(entries, rows, strict=True) if row == ABSENT and entry.votes]
    if absent and not subset:
        raise StanceMoEError(
            f"{len(absent):,} coded post(s) are not in {predictions.name}; the first is {absent[0].origin}.\n{way_on}"
        )


def _answers(coded: list[tuple[Entry, int]], predictions: Predictions, closed: bool) -> tuple[list[str], NDArray]:
    """Each checked post's commonest vote, shared out in a tie. Unless `closed`, the coders may add labels."""
    known = predictions.labels
    spelled = usual_spellings([vote for entry, _ in coded for vote in entry.votes], known)
    added = sorted(set(spelled.values()) - set(known))
    mistaken = closed or len(added) == len(set(spelled.values())) > 1 or len(added) > MAX_LABELS
    for label in added:
        if mistaken or get_close_matches(label.casefold(), [name.casefold() for name in known], cutoff=0.8):
            entry = next(entry for entry, _ in coded if label in map(spelled.get, entry.votes))
            raise StanceMoEError(
                f"{entry.origin} has the label {label[:60]!r}, but the predictions' labels are {', '.join(known[:20])}."
                "\nGive the post one of those, or name the right column with --label-column."
            )
    if added:
        logger.warning(f"The classifier never gives {', '.join(map(repr, added))}, so only the coded posts show it.")
    labels, votes = [*known, *added], defaultdict[int, Counter[str]](Counter)
    for entry, row in coded:
        votes[row].update(spelled[vote] for vote in entry.votes)
    answers = np.full((len(predictions), len(labels)), np.nan)
    counts = np.array([[own[label] for label in labels] for own in votes.values()])
    most = counts == counts.max(1, keepdims=True)
    answers[list(votes)] = most / most.sum(1, keepdims=True)
    if ties := int((most.sum(1) > 1).sum()):
        logger.warning(f"The coders tie on {ties:,} post(s), which count equally towards each tied label.")
    return labels, answers


def _stated_chances(coded: list[tuple[Entry, int]], rows: int) -> NDArray:
    if not all(entry.chance for entry, _ in coded):
        raise StanceMoEError(
            f"A sheet made by hand with a column {CHANCE} cannot be joined to other kinds. Put all checked posts in "
            "one sheet, each with its chance of being in it."
        )
    stated = [entry.chance or 0 for entry, _ in coded]
    chances = np.full(rows, min(stated))  # Those of unchecked posts are unknown, and only bound the variance.
    chances[[row for _, row in coded]] = stated
    return chances
