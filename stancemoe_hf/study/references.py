"""What a trained model is set against on its own rows: zero-shot, TF-IDF, and a linear probe on fewer labels."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import LabelledData
from ..fitting.folds import FoldFitter
from ..stats.metrics import f1_of_labels, macro_f1, score
from ..store.run_record import TF_IDF, UNSCORED, ZERO_SHOT, RunRecord
from .classical import fit_classical

MOST_ROWS = 1000  # for which a run that fine-tunes pays a second pass through the encoder
FEWEST_LABELS = 8
DRAWS = 2
WORTH_TWO_PASSES = 0.005  # of macro-F1; the probe reads each post once for every hypothesis


@dataclass
class References:
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in `RunRecord`
    learning_curve: list[dict[str, float]] = field(default_factory=list)
    stand_ins: list[list[int]] = field(default_factory=list)
    probed: list[list[int]] = field(default_factory=list)  # pairs of a row and the probe's out-of-fold class id
    keep_probe: bool | None = None  # None until it has been set against fine-tuning

    def choose(self, fine_tuned: RunRecord) -> None:
        """Keep the probe if it did better. Each fold is scored by what the other folds would have kept."""
        rows, probed = np.array(self.probed).T
        gold, tuned, folds = fine_tuned.gold[rows], fine_tuned.answers[rows], fine_tuned.data.folds[rows]

        def probe_wins(among: NDArray) -> bool:
            ours, theirs = (f1_of_labels(gold[among], x[among], len(fine_tuned.data.labels)) for x in (probed, tuned))
            return ours > theirs + WORTH_TWO_PASSES

        self.keep_probe = probe_wins(np.arange(len(rows)))
        decisive = [fold for fold in set(folds) if probe_wins(folds != fold) != self.keep_probe]
        self.stand_ins = np.c_[rows, tuned if self.keep_probe else probed][np.isin(folds, decisive)].tolist()


def reference_rows(data: LabelledData) -> NDArray:
    return np.sort(np.random.default_rng(0).permutation(len(data.posts))[:MOST_ROWS])


def measure_references(data: LabelledData, frozen: FoldFitter | None, rows: NDArray) -> References:
    """`frozen` is the few-shot model's fitter on those `rows` of `data`, where the labels allow one."""
    data, found = replace(data, test=None), References()

    def judged(part: LabelledData, labels: NDArray, places: NDArray) -> dict[str, Any]:
        predicted = np.full(len(data.posts), UNSCORED)
        predicted[places] = labels
        scores = score(part.ids(part.posts), labels, part.labels, groups=part.posts.groups)
        return scores | {"predicted": predicted.tolist()}

    if frozen is not None and frozen.probe.zero_shot is not None:
        found.baselines[ZERO_SHOT] = judged(frozen.data, frozen.probe.zero_shot(frozen.probe_inputs).argmax(1), rows)
        found.learning_curve, probed = _learning_curve(frozen)
        found.probed = np.c_[rows, probed].tolist()
    words = RunRecord(data, [fit_classical("lr", data, fold) for fold in range(data.fold_count)])
    found.baselines[TF_IDF] = judged(data, words.logits.argmax(1), np.arange(len(data.posts)))
    return found


def _learning_curve(fitter: FoldFitter) -> tuple[list[dict[str, float]], NDArray]:
    """The probe's out-of-fold macro-F1 as the labels of a fold double, and its answers with all of them.

    Fine-tuning on each size would take hours.
    """
    data, inputs, random = fitter.data, fitter.probe_inputs, np.random.default_rng(0)
    splits = [data.split(fold) for fold in range(data.fold_count)]
    most = min(len(training) for training, _ in splits)

    def out_of_fold(size: int) -> NDArray:
        logits = np.empty_like(fitter.targets)
        for training, validation in splits:
            rows = training if size == most else random.choice(training, size, replace=False)
            logits[validation] = fitter.probe.fit(inputs[rows], fitter.targets[rows])(inputs[validation])
        return logits

    sizes = [size for halvings in range(5, 0, -1) if (size := most >> halvings) >= FEWEST_LABELS]
    points = {size: sum(macro_f1(fitter.gold, out_of_fold(size)) for _ in range(DRAWS)) / DRAWS for size in sizes}
    points[most] = macro_f1(fitter.gold, with_all := out_of_fold(most))
    return [{"labels": size, "f1": f1} for size, f1 in points.items()], with_all.argmax(1)
