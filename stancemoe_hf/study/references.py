"""What a trained model is set against on its own rows: zero-shot, TF-IDF, and a linear probe on fewer labels."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import LabelledData
from ..fitting.folds import FoldFitter
from ..stats.metrics import macro_f1, score
from ..store.run_record import RunRecord
from .classical import fit_classical

ZERO_SHOT, TF_IDF = "zero-shot", "TF-IDF"
MOST_ROWS = 1000  # for which a run that fine-tunes pays a second pass through the encoder
FEWEST_LABELS = 8
UNSCORED = -1
WORTH_TWO_PASSES = 0.005  # of macro-F1; the probe reads each post once for every hypothesis


@dataclass
class References:
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in `RunRecord`
    learning_curve: list[dict[str, float]] = field(default_factory=list)

    def probe_beats(self, record: RunRecord) -> bool:
        """Whether the probe on the frozen encoder did better out of fold than the record's model, on the same rows."""
        if not self.learning_curve:
            return False
        rows = np.array(self.baselines[ZERO_SHOT]["predicted"]) != UNSCORED
        return self.learning_curve[-1]["f1"] > macro_f1(record.gold[rows], record.logits[rows]) + WORTH_TWO_PASSES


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
        found.learning_curve = _learning_curve(frozen)
    words = RunRecord(data, [fit_classical("lr", data, fold) for fold in range(data.fold_count)])
    found.baselines[TF_IDF] = judged(data, words.logits.argmax(1), np.arange(len(data.posts)))
    return found


def _learning_curve(fitter: FoldFitter) -> list[dict[str, float]]:
    """The probe's out-of-fold macro-F1 as the labels of a fold double. Fine-tuning on each size would take hours."""
    data, inputs, random = fitter.data, fitter.probe_inputs, np.random.default_rng(0)
    splits = [data.split(fold) for fold in range(data.fold_count)]
    most = min(len(training) for training, _ in splits)

    def f1(size: int) -> float:
        logits = np.empty_like(fitter.targets)
        for training, validation in splits:
            rows = training if size == most else random.choice(training, size, replace=False)
            logits[validation] = fitter.probe.fit(inputs[rows], fitter.targets[rows])(inputs[validation])
        return macro_f1(fitter.gold, logits)

    sizes = [size for halvings in range(5, 0, -1) if (size := most >> halvings) >= FEWEST_LABELS]
    points = {size: (f1(size) + f1(size)) / 2 for size in sizes} | {most: f1(most)}  # two draws of each part
    return [{"labels": size, "f1": value} for size, value in points.items()]
