"""A small model that answers what it is sure of, and a large one that answers the rest."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..data.duplicates import name_key
from ..model.errors import StanceMoEError
from ..runtime.files import read_json
from ..store.held_out import HeldOut
from ..store.locating import model_id
from ..store.rows import data_directory
from ..store.run_record import has_record
from .near_ties import least_threshold
from .scorer import Predictions, SavedModel, Scorer

logger = logging.getLogger(__name__)

AGREEMENT = 0.96  # with the large model; where they differ it is often the one that errs, so F1 falls far less


class Cascade(Scorer):
    def __init__(self, small: SavedModel, large: SavedModel) -> None:
        _check_same_question(small, large)
        self.small, self.large, self.threshold = small, large, _threshold(small, large)
        self.labels, self.identity = small.labels, f"{small.identity}+{large.identity}"
        self.name, self.question, self.trained_on = small.name, small.question, small.trained_on
        self.device, self.precision = small.device, f"{small.precision}, asking on {large.device} in {large.precision}"

    def score(self, texts: list[str], targets: list[str | None]) -> Predictions:
        found = self.small.score(texts, targets)
        if len(rows := np.flatnonzero(is_unsure(found.probabilities, self.threshold))):
            found.put(rows, self.large.score([texts[row] for row in rows], [targets[row] for row in rows]))
            found.asked_large[rows] = True
        return found

    def check_target(self, target: str) -> None:
        self.small.check_target(target)
        self.large.check_target(target)

    @property
    def fingerprint(self) -> str:
        return f"{self.small.fingerprint} {self.large.fingerprint} {self.threshold}"


def is_unsure(probabilities: NDArray, threshold: float) -> NDArray:
    return probabilities.max(1) <= threshold


def choose_threshold(small: NDArray, large: NDArray) -> float:
    """From both models' probabilities for held-out posts: the lowest at which the cascade reaches `AGREEMENT`."""
    return least_threshold(small.max(1), small.argmax(1) == large.argmax(1), AGREEMENT)


def held_out_scores(model: str | Path | None, predicted_by: str) -> HeldOut:
    """The held-out scores of what `predicted_by` names: `model` alone, or its cascade with the model that taught it.

    Without `model`, the small model must have been made on this computer.
    """
    small, _, large = predicted_by.partition("+")
    given = None if model is None else model_id(str(Path(model).expanduser()))
    if given == large:
        model = None
    elif given not in (None, small):
        raise StanceMoEError(f"These predictions were not made by {model}. Name the model that `predict` was given.")
    folder = data_directory() / "runs" / small if model is None else Path(model).expanduser()
    if model is None and not (small.isalnum() and has_record(folder)):
        raise StanceMoEError("The model that made these predictions was not trained here. Name its folder.")
    own = HeldOut.load(folder)
    if not large:
        return own
    taught = read_json(folder / "run" / "metrics.json").get("compact", {}).get("cascade", {})
    if taught.get("teacher") != large or own.teacher_probabilities is None:
        raise StanceMoEError(
            "The errors of this cascade are unknown, since the model that was asked did not teach the small one. "
            "Use its teacher for --ask, or run `stancemoe compact` on the large model."
        )
    logits, unsure = own.all_logits.copy(), is_unsure(own.probabilities, taught["threshold"])
    logits[own.rows[unsure]] = np.log(own.teacher_probabilities[unsure])
    return replace(own, all_logits=logits)


def _check_same_question(small: Scorer, large: Scorer) -> None:
    def asks(scorer: Scorer) -> str:
        target = scorer.question.target
        about = "each post's target" if scorer.needs_target else repr(name_key(target)) if target else "no target"
        return f"{', '.join(scorer.labels)} about {about}"

    if asks(small) != asks(large):
        raise StanceMoEError(
            f"{small.name} answers {asks(small)}, but {large.name} answers {asks(large)}. "
            "Give --ask the model that the small one was made from."
        )


def _threshold(small: SavedModel, large: SavedModel) -> float:
    if taught := small.summary.get("cascade"):
        if taught["teacher"] != large.identity:
            logger.warning(f"{large.name} did not teach {small.name}, so the threshold was chosen for another model.")
        return taught["threshold"]
    ours, theirs = HeldOut.find(small.name), HeldOut.find(large.name)
    if ours and theirs and ours.texts and "cascade" not in large.summary:
        known, probabilities = theirs.trained_on(ours.texts, ours.targets)
        if known.any():
            return choose_threshold(ours.probabilities[known], probabilities)
    raise StanceMoEError(
        f"There are no held-out posts that show when {small.name} should ask {large.name}. Name the small model "
        "first. `stancemoe compact LARGE --output SMALL` makes one that knows."
    )
