"""The fold loop that every method shares, and the fitting of one encoder model to one fold."""

import copy
import gc
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..data.labelled import LabelledData
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.devices import has_fast_bf16, on_main
from ..runtime.progress import Progress, progress_bar
from ..stats.metrics import macro_f1
from ..store.run_record import FoldResult, RunRecord
from .features import Features, Tokenised
from .probe import Probe
from .recipe import Recipe
from .trainer import fit

logger = logging.getLogger(__name__)


def finished_folds(data: LabelledData, folder: Path) -> dict[int, FoldResult]:
    finished = {}
    for fold in range(data.fold_count):
        with suppress(FileNotFoundError, StanceMoEError):
            finished[fold] = FoldResult.load(folder / f"fold-{fold}.json")
    return finished


def cross_validate(
    fit_fold: Callable[[int, Progress], FoldResult],
    data: LabelledData,
    folder: Path,
    finished: dict[int, FoldResult],
    name: str = "Training",
) -> RunRecord:
    """Fit each fold that is not finished, keeping its result in `folder` as soon as there is one."""
    results, gold = dict(finished), data.ids(data.posts)
    with progress_bar(name, total=data.fold_count, initial=len(results)) as bar:
        for fold in sorted(set(range(data.fold_count)) - set(results)):
            result = fit_fold(fold, lambda share: bar.update(len(results) + share - bar.n))
            on_main(lambda: result.save(folder / f"fold-{fold}.json"))  # noqa: B023
            results[fold] = result
            bar.update(len(results) - bar.n)
            bar.clear()
            logger.info(
                "Fold %d: validation F1 %.1f", fold, 100 * macro_f1(gold[data.folds == fold], result.validation_logits)
            )
    record = RunRecord(data, [results[fold] for fold in range(data.fold_count)])
    for note in fault_notes(record):
        logger.warning("%s", note)
    if not record.kept:
        raise StanceMoEError(f"{name}: every fold diverged. Lower learning_rate in the recipe, and use a new --output.")
    return record


def fault_notes(record: RunRecord) -> list[str]:
    kept = "No fold did better, so it is used, but the model has not learned: train longer or on more posts."
    return [
        f"Fold {fold} {fault}. {kept if fold in record.kept else 'It is left out of the ensemble.'}"
        for fold, fault in record.faults.items()
    ]


def encode(
    model: StanceMoEForSequenceClassification, data: LabelledData, scratch: Path
) -> tuple[Features, Features | None]:
    """The training rows and the test rows. Those are scored in float32, as the stock pipeline will score them."""
    training = Features(model, data.posts, scratch, has_fast_bf16(model.device), shared=True, int8=True)
    return training, None if data.test is None else Features(model, data.test, scratch, shared=True)


class FoldFitter:
    """Fits copies of one untrained model, which all start from the same head and share its trunk."""

    def __init__(
        self, model: Any, recipe: Recipe, data: LabelledData, features: tuple[Tokenised, Tokenised | None]
    ) -> None:
        self.model, self.recipe, self.data = model, recipe, data
        self.features, self.test_features = features
        self.gold = data.ids(data.posts)
        self.targets = data.label_shares()
        self.few_shot = getattr(model, "entailment", None) is not None

    def __call__(self, fold: int, progress: Progress) -> tuple[Any, FoldResult]:
        gc.collect()  # the last Trainer's objects refer to each other, and hold its optimizer's state
        start = time.perf_counter()
        shared = [getattr(self.model, "tokenizer", None), *(p for p in self.model.parameters() if not p.requires_grad)]
        model = copy.deepcopy(self.model, {id(part): part for part in shared})
        training, validation = self.data.split(fold)
        if self.few_shot or self.recipe.probe_first:
            line = self.probe.fit(self.probe_inputs[training], self.targets[training])
            self.probe.write(line, model)
        if self.few_shot:
            result = FoldResult(line(self.probe_inputs[validation]))
        else:
            rows = self.features.dataset(training, self.targets), self.features.dataset(validation, self.gold)
            result = fit(model, self.recipe, *rows, self.features.collate, progress, self.recipe.seed + fold)
        result.train_seconds = time.perf_counter() - start
        if self.test_features is not None:
            result.test_logits = self.test_features.logits(model)
            result.predict_seconds = time.perf_counter() - start - result.train_seconds
        return model, result

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.model, self.recipe.class_balance)

    @cached_property
    def probe_inputs(self) -> NDArray:
        """They are the same in every fold."""
        return self.probe.inputs(self.features)
