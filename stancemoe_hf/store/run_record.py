"""The record of a training run, in `MODEL/run/`: scores, labels and settings, and no posts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..data import Posts
from ..data.labelled import LabelledData
from ..model.errors import StanceMoEError
from ..runtime.files import read_json, write_array, write_json, write_text
from ..stats import metrics
from ..stats.chance import failures
from ..stats.coders import coder_agreement
from .rows import load_rows

RECORD_VERSION = 2
ROWS_TO_WEIGH = 20  # in each fold; on fewer, the differences between the folds' F1s are luck
REFERENCES = ("baselines", "learning_curve", "stand_ins")
ZERO_SHOT, TF_IDF = "zero-shot", "TF-IDF"
UNSCORED = -1


@dataclass
class FoldResult:
    """What one fold leaves behind besides its weights. Logits are raw and in the rows' own order."""

    validation_logits: NDArray
    test_logits: NDArray | None = None
    history: list[dict[str, float]] = field(default_factory=list)  # epoch, loss, eval_loss and eval_f1, by epoch
    best_epoch: int | None = None  # the epoch whose weights were kept
    train_seconds: float = 0.0
    predict_seconds: float = 0.0  # for the test rows
    checksums: dict[str, str] = field(default_factory=dict)  # of the checkpoint's files, if one was kept

    @property
    def diverged(self) -> bool:
        return not all(np.isfinite(x).all() for x in (self.validation_logits, self.test_logits) if x is not None)

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), default=np.ndarray.tolist))

    @classmethod
    def load(cls, path: Path) -> "FoldResult":
        saved = read_json(path)
        return cls(
            **saved | {key: np.array(x) for key, x in saved.items() if key.endswith("_logits") and x is not None}
        )


@dataclass(repr=False)
class Scored:
    """Labelled posts with the calibrated logits of a model that was not trained on them."""

    posts: Posts
    gold: NDArray
    logits: NDArray

    @property
    def predicted(self) -> NDArray:
        return self.logits.argmax(1)

    @property
    def probabilities(self) -> NDArray:
        return softmax(self.logits, axis=1)

    def metrics(self, labels: list[str], predicted: NDArray | None = None) -> dict[str, Any]:
        predicted = self.predicted if predicted is None else predicted
        scores = metrics.score(self.gold, predicted, labels, self.posts.targets, self.posts.groups)
        if coders := coder_agreement(self.posts, [labels[label] for label in predicted]):
            scores["coders"] = coders
        return scores | {"calibration_error": metrics.calibration_error(self.gold, self.probabilities)}

    def __repr__(self) -> str:
        return f"Scored({len(self.gold)} rows)"


@dataclass(repr=False)
class RunRecord:
    """The rows and each fold's logits. Fold weights, calibration and scores all follow from them.

    `baselines` maps a name, such as "zero-shot", to its out-of-fold `metrics.score` and `predicted` class ids,
    with -1 for a row that it did not read.
    `learning_curve` holds the out-of-fold `f1` that fewer `labels` give.
    `stand_ins` are pairs of a row and a class id. Where training chose between two methods, and would have chosen
    the other one without a row's fold, that other method's answer is the one that is scored.
    """

    data: LabelledData
    results: list[FoldResult]
    settings: dict[str, Any] = field(default_factory=dict)
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)
    learning_curve: list[dict[str, float]] = field(default_factory=list)
    stand_ins: list[list[int]] = field(default_factory=list)

    def __repr__(self) -> str:
        f1 = metrics.f1_of_labels(self.gold, self.answers, len(self.data.labels))
        return f"RunRecord({len(self.gold)} rows, {len(self.results)} folds, out-of-fold macro-F1 {f1:.3f})"

    @cached_property
    def gold(self) -> NDArray:
        return self.data.ids(self.data.posts)

    @cached_property
    def faults(self) -> dict[int, str]:
        """What is wrong with each fold that failed."""
        matrices = {
            k: metrics.confusion(self.gold[self.data.folds == k], x.validation_logits.argmax(1), len(self.data.labels))
            for k, x in enumerate(self.results)
            if not x.diverged
        }
        faults = {fold: "diverged" for fold in range(len(self.results)) if fold not in matrices} | failures(matrices)
        return dict(sorted(faults.items()))

    @cached_property
    def kept(self) -> list[int]:
        """The folds that the ensemble uses: those without a fault or, if there are none, those with finite scores."""
        sound = [fold for fold in range(len(self.results)) if fold not in self.faults]
        return sound or [fold for fold, result in enumerate(self.results) if not result.diverged]

    @cached_property
    def logits(self) -> NDArray:
        """Every post's raw out-of-fold logits. A fold that diverged has no opinion, so its rows are all zeros."""
        logits = np.zeros((len(self.data.posts), len(self.data.labels)))
        for fold, result in enumerate(self.results):
            logits[self.data.folds == fold] = 0 if result.diverged else result.validation_logits
        return logits

    @property
    def answers(self) -> NDArray:
        """Every post's out-of-fold class id, by a method that its own fold did not help to choose."""
        answers = self.logits.argmax(1)
        for row, label in self.stand_ins:
            answers[row] = label
        return answers

    @cached_property
    def fold_f1(self) -> list[float]:
        rows = [self.data.folds == fold for fold in range(len(self.results))]
        return [metrics.macro_f1(self.gold[own], self.logits[own]) for own in rows]

    @cached_property
    def fold_weights(self) -> list[float]:
        merits = self.fold_f1 if len(self.gold) >= ROWS_TO_WEIGH * len(self.results) else [1.0] * len(self.results)
        # The floor matters only when every fold scores 0, and then makes the weights equal.
        weights = [max(merit, 1e-9) if fold in self.kept else 0.0 for fold, merit in enumerate(merits)]
        return [weight / sum(weights) for weight in weights]

    @property
    def kept_rows(self) -> NDArray:
        """The rows that the ensemble's own folds scored. They show how it errs, so calibration rests on them."""
        return np.flatnonzero(np.isin(self.data.folds, self.kept))

    @cached_property
    def temperature(self) -> float:
        return metrics.fit_temperature(self.gold[self.kept_rows], self.logits[self.kept_rows])

    @cached_property
    def out_of_fold(self) -> Scored:
        """Every training row, a failed fold's too: leaving those out would flatter the score."""
        return Scored(self.data.posts, self.gold, self.logits / self.temperature)

    @property
    def held_out(self) -> Scored:
        """The name that the record of a compact model shares."""
        return self.out_of_fold

    @cached_property
    def test(self) -> Scored | None:
        if self.data.test is None:
            return None
        logits = np.array([self.results[fold].test_logits for fold in self.kept])
        logits = np.average(logits, 0, [self.fold_weights[fold] for fold in self.kept])
        return Scored(self.data.test, self.data.ids(self.data.test), logits / self.temperature)

    @property
    def test_confusions(self) -> NDArray:
        """Each single fold's confusion matrix on the test rows, failed folds included."""
        assert self.data.test is not None
        gold, classes = self.data.ids(self.data.test), len(self.data.labels)
        said = [np.zeros_like(gold) if x.diverged else np.asarray(x.test_logits).argmax(1) for x in self.results]
        return np.array([metrics.confusion(gold, predicted, classes) for predicted in said])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        result = {"out_of_fold": self.out_of_fold.metrics(self.data.labels, self.answers)}
        if self.test is not None:
            result["test"] = self.test.metrics(self.data.labels)
            folds = metrics.overall(self.test_confusions)
            result["test_folds"] = {
                name: {"mean": x.mean().item(), "std": metrics.spread(x)} for name, x in folds.items()
            }
        return result

    def rows_of(self, baseline: str) -> NDArray:
        """The rows that a baseline scored. Of many, zero-shot reads a sample."""
        return np.flatnonzero(np.array(self.baselines[baseline]["predicted"]) != UNSCORED)

    def f1_beside(self, baseline: str) -> float:
        rows = self.rows_of(baseline)
        return metrics.f1_of_labels(self.gold[rows], self.answers[rows], len(self.data.labels))

    def save_scores(self, folder: Path, **extra: Any) -> None:
        write_array(folder / "out_of_fold_logits.npy", self.logits)
        folds = [
            {
                "f1": self.fold_f1[k],
                "weight": weight,
                "best_epoch": self.results[k].best_epoch,
                "fault": self.faults.get(k),
            }
            for k, weight in enumerate(self.fold_weights)
        ]
        extra = {name: getattr(self, name) for name in REFERENCES} | extra
        write_json(folder / "metrics.json", self.metrics | {"folds": folds, "temperature": self.temperature} | extra)

    @classmethod
    def load(cls, model: str | Path) -> "RunRecord":
        with opened_record(model) as (folder, settings, data):
            if (folder / "student.json").exists():
                raise StanceMoEError(
                    f"{model} is a compact model, which has no folds. Give the folder of its ensemble."
                )
            results = [FoldResult.load(folder / f"fold-{k}.json") for k in range(data.fold_count)]
            saved = read_json(folder / "metrics.json")
        record = cls(data, results, settings, **{name: saved[name] for name in REFERENCES if name in saved})
        # The model was saved with these, whatever a later release would make of its folds.
        record.faults = {k: fold["fault"] for k, fold in enumerate(saved["folds"]) if fold["fault"]}
        record.fold_weights, record.temperature = [fold["weight"] for fold in saved["folds"]], saved["temperature"]
        return record


def has_record(model: str | Path) -> bool:
    return (Path(model).expanduser() / "run" / "metrics.json").exists()


@contextmanager
def opened_record(model: str | Path) -> Iterator[tuple[Path, dict[str, Any], LabelledData]]:
    """The record's folder, settings and rows. A file that the block misses is named."""
    if not has_record(model):
        raise StanceMoEError(
            f"{model} holds no finished run record, so its errors are unknown. A zero-shot model has none, nor has one "
            "from the Hub. Give the folder that training wrote, or a copy of it with its run/."
        )
    folder = Path(model).expanduser() / "run"
    try:
        settings = read_json(folder / "settings.json")
        if settings["format_version"] > RECORD_VERSION:
            raise StanceMoEError(f"The run record of {model} is from a later release. Upgrade stancemoe_hf.")
        yield folder, settings, load_rows(folder, settings["format_version"])
    except FileNotFoundError as error:
        raise StanceMoEError(f"{error.filename} is missing. Copy the model again, with all of its run/.") from None
