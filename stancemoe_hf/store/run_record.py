"""The record of a training run, in `MODEL/run/`. It holds the posts, so it is never uploaded."""

import json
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

RECORD_VERSION = 1


@dataclass
class FoldResult:
    """What one fold leaves behind besides its weights. Logits are raw and in the rows' own order."""

    validation_logits: NDArray
    test_logits: NDArray | None = None
    history: list[dict[str, float]] = field(default_factory=list)  # epoch, loss, eval_loss and eval_f1, by epoch
    best_epoch: int | None = None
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


@dataclass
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


@dataclass
class RunRecord:
    """The rows and each fold's logits. Fold weights, calibration and scores all follow from them."""

    data: LabelledData
    results: list[FoldResult]
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def faults(self) -> dict[int, str]:
        """What is wrong with each fold that failed. One class is no fault where a group leaves only one to find."""
        gold, faults = self.data.ids(self.data.posts), {}
        for fold, result in enumerate(self.results):
            if result.diverged:
                faults[fold] = "diverged"
            elif len(set(result.validation_logits.argmax(1))) == 1 < len(set(gold[self.data.folds == fold])):
                faults[fold] = "predicts a single class"
        return faults

    @cached_property
    def kept(self) -> list[int]:
        """The folds that the ensemble uses: those without a fault or, if there are none, those with finite scores."""
        sound = [fold for fold in range(len(self.results)) if fold not in self.faults]
        return sound or [fold for fold, result in enumerate(self.results) if not result.diverged]

    @cached_property
    def logits(self) -> NDArray:
        """Every post's raw out-of-fold logits."""
        logits = np.zeros((len(self.data.posts), len(self.data.labels)))
        for fold, result in enumerate(self.results):
            logits[self.data.folds == fold] = result.validation_logits
        return logits

    @cached_property
    def fold_f1(self) -> list[float]:
        gold = self.data.ids(self.data.posts)
        return [metrics.macro_f1(gold[self.data.folds == k], r.validation_logits) for k, r in enumerate(self.results)]

    @cached_property
    def fold_weights(self) -> list[float]:
        # The floor matters only when every fold scores 0, and then makes the weights equal.
        weights = [max(f1, 1e-9) if fold in self.kept else 0.0 for fold, f1 in enumerate(self.fold_f1)]
        return [weight / sum(weights) for weight in weights]

    @cached_property
    def temperature(self) -> float:
        return metrics.fit_temperature(self.data.ids(self.data.posts)[self.judged_rows], self.logits[self.judged_rows])

    @cached_property
    def out_of_fold(self) -> Scored:
        posts = self.data.posts.take(self.judged_rows.tolist())
        return Scored(posts, self.data.ids(posts), self.logits[self.judged_rows] / self.temperature)

    @cached_property
    def test(self) -> Scored | None:
        if self.data.test is None:
            return None
        logits = np.average(self._test_logits, 0, [self.fold_weights[fold] for fold in self.kept])
        return Scored(self.data.test, self.data.ids(self.data.test), logits / self.temperature)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        result = {"out_of_fold": self._score(self.out_of_fold)}
        if self.test is not None:
            result["test"] = self._score(self.test)
            gold, classes = self.test.gold, len(self.data.labels)
            folds = metrics.overall(
                np.array([metrics.confusion(gold, x.argmax(1), classes) for x in self._test_logits])
            )
            result["test_folds"] = {name: {"mean": x.mean().item(), "std": x.std().item()} for name, x in folds.items()}
        return result

    @property
    def judged_rows(self) -> NDArray:
        return np.flatnonzero(np.isin(self.data.folds, self.kept))

    @property
    def _test_logits(self) -> NDArray:
        return np.array([self.results[fold].test_logits for fold in self.kept])

    def _score(self, scored: Scored) -> dict[str, Any]:
        scores = metrics.score(scored.gold, scored.predicted, self.data.labels, scored.posts.targets)
        return scores | {"calibration_error": metrics.calibration_error(scored.gold, scored.probabilities)}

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
        write_json(folder / "metrics.json", self.metrics | {"folds": folds, "temperature": self.temperature} | extra)

    @classmethod
    def load(cls, model: str | Path) -> "RunRecord":
        folder = Path(model).expanduser() / "run"
        if not (folder / "metrics.json").exists():
            raise StanceMoEError(
                f"{model} holds no finished run record. Give the folder that training wrote: "
                "the record is in its run/ and is never on the Hub."
            )
        settings = read_json(folder / "settings.json")
        if settings["format_version"] > RECORD_VERSION:
            raise StanceMoEError(f"The run record of {model} is from a later release. Upgrade stancemoe_hf.")
        data = LabelledData.load(folder)
        return cls(data, [FoldResult.load(folder / f"fold-{k}.json") for k in range(data.fold_count)], settings)
