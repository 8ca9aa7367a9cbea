"""The parts of a report that need the model itself. It runs on a bounded sample, each post in its own fold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import binomtest

from ...runtime.processes import announce
from ...runtime.progress import progress_bar
from ...scoring.int8 import checked_int8_twin
from ...scoring.torch_model import batches_on, load_network
from ...store.compact_record import CompactRecord
from ...store.run_record import RunRecord
from ..explain import explain_post

GATE_POSTS = 48
ERRORS, WORDS = 8, 3
WINDOW = 4096  # posts tokenised at a time
COLLAPSED = 0.9  # of the gate's mean weight, on one expert


class Inspection:
    """Row numbers are those of `record.held_out`."""

    def __init__(self, model: str | Path, record: RunRecord | CompactRecord) -> None:
        self.model = load_network(model)
        twin = checked_int8_twin(self.model)
        announce("int8" if twin else "fp32")
        self.networks, self.fast = (getattr(x, "folds", [x]) for x in (self.model, twin or self.model))
        self.labels, self.scored = record.data.labels, record.held_out
        self.texts = self.scored.posts.texts
        self.targets: Sequence[str | None] = self.scored.posts.targets or [None] * len(self.texts)
        self.folds, self.usable = np.zeros(len(self.texts), int), np.ones(len(self.texts), bool)
        if isinstance(record, RunRecord):  # a fold that failed says nothing about the model
            self.folds, self.usable = record.data.folds, np.isin(record.data.folds, record.kept)

    def gate_use(self) -> dict[str, Any]:
        """The mean gate weights of each true label, and the folds that lean on one expert."""
        gold, experts, random = self.scored.gold, self.model.config.experts, np.random.default_rng(0)
        each = max(1, GATE_POSTS // len(self.labels))
        present = np.unique(gold[self.usable])
        rows = np.concatenate([random.permutation(np.flatnonzero((gold == x) & self.usable))[:each] for x in present])
        weights, collapsed = np.zeros((len(rows), len(experts))), {}
        for fold in progress_bar("Reading the gate", np.unique(self.folds[rows])):
            own = np.flatnonzero(self.folds[rows] == fold)
            for part, inputs in self._batches(rows[own]):
                with torch.no_grad():
                    weights[own[part]] = self.fast[fold](**inputs, output_gate_weights=True).gate_weights.cpu()
            # Folds that each lean on another expert would look balanced in the mean of all.
            if len(experts) > 1 and (mean := weights[own].mean(0)).max() > COLLAPSED:
                collapsed[int(fold)] = experts[mean.argmax()]
        by_label = {self.labels[label]: weights[gold[rows] == label].mean(0) for label in present}
        return {"experts": experts, "posts": len(rows), "by_label": by_label, "collapsed": collapsed}

    def confident_errors(self) -> list[dict[str, Any]]:
        scored = self.scored
        order = np.argsort(-scored.probabilities.max(1), kind="stable")
        rows = order[((scored.predicted != scored.gold) & self.usable)[order]][:ERRORS]
        return [
            explain_post(
                self.networks[fold := self.folds[row]], self.texts[row], self.targets[row], WORDS, [self.fast[fold]]
            )
            | {"gold": self.labels[scored.gold[row]], "origin": scored.posts.origins[row]}
            for row in progress_bar("Explaining errors", rows)
        ]

    def error_rates(self) -> list[dict[str, Any]]:
        """For kinds of post, with Wilson's intervals. Short and long are the outer quarters of the lengths."""
        lengths = np.array([len(text.split()) for text in self.texts])
        short, long = np.quantile(lengths, [0.25, 0.75], method="nearest")
        contrasts = self._has_contrast()
        kinds = {
            "All posts": np.ones(len(lengths), dtype=bool),
            f"Short: up to {short} words": lengths <= short,
            f"Long: {long} words or more": lengths >= long,
            "With a contrast marker": contrasts,
            "Without one": ~contrasts,
        }
        wrong = self.scored.predicted != self.scored.gold
        tests = {kind: binomtest(int(wrong[own].sum()), int(own.sum())) for kind, own in kinds.items() if own.any()}
        return [
            {"kind": kind, "posts": test.n, "rate": test.statistic, "interval": test.proportion_ci(method="wilson")}
            for kind, test in tests.items()
        ]

    def _has_contrast(self) -> NDArray:
        """As the contrast expert sees it. Only the tokenizer and the marker search run."""
        found = np.zeros(len(self.texts), dtype=bool)
        for start in range(0, len(found), WINDOW):
            for part, inputs in self._batches(np.arange(start, min(start + WINDOW, len(found)))):
                masks = self.networks[0].find_markers(self.networks[0].pairs(**inputs))
                found[start + part] = masks.contrasts.any(1).cpu()
        return found

    def _batches(self, rows: NDArray) -> Iterator[tuple[NDArray, dict[str, torch.Tensor]]]:
        tokenizer = self.model.tokenizer
        assert tokenizer is not None
        encoded = tokenizer([self.texts[row] for row in rows], [self.targets[row] for row in rows])
        return batches_on(self.model.device, encoded, tokenizer.pad_token_id)
