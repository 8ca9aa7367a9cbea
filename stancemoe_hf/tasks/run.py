"""The steps of one training run."""

import gc
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.labelled import LabelledData
from ..fitting.building import Plan, build_model
from ..fitting.folds import FoldFitter, cross_validate, encode, fault_notes, finished_folds
from ..fitting.preflight import announce_training, check_disk
from ..fitting.recipe import Recipe
from ..runtime.devices import on_main
from ..runtime.files import holds_json, read_json, write_json
from ..runtime.progress import Progress
from ..scoring.merging import measure_margin
from ..scoring.torch_model import load_network
from ..store.folder import add_fold, assemble, intact_folds, mark_unfinished, refuse_other_trunk
from ..store.run_record import REFERENCES, FoldResult, RunRecord
from ..study.references import References, measure_references, reference_rows

logger = logging.getLogger(__name__)

REFERENCES_FILE = "references.json"


@dataclass
class Run:
    """Every step keeps its result in the output folder, where a later call finds it."""

    rows: LabelledData
    output: Path
    folder: Path  # of the run record
    few_shot: Plan | None
    fitted: bool = False  # whether this call has fitted a fold

    def fit_folds(self, plan: Plan) -> RunRecord:
        rows, output = self.rows, self.output
        finished = on_main(lambda: self._finished(plan))
        if finished:
            logger.info("Keeping %d finished folds of %d.", len(finished), rows.fold_count)
        if left := rows.fold_count - len(finished):
            on_main(lambda: check_disk(plan.recipe, rows, plan.tokenizer, output, left))
            fitter, self.fitted = self._prepare(plan, list(finished)), True
        saved = list(finished)

        def fit_fold(fold: int, progress: Progress) -> FoldResult:
            trained, result = fitter(fold, progress)
            result.checksums = on_main(lambda: add_fold(trained, output, fold, saved))
            saved.append(fold)
            return result

        return cross_validate(fit_fold, rows, self.folder, finished)

    def references(self) -> References:
        return on_main(self._stored_references)

    def prefers_probe(self, fine_tuned: RunRecord) -> bool:
        """The choice is stored, since the probe's folds replace those that it was made on."""
        if (references := self.references()).probed:
            references.choose(fine_tuned)
            self._store(references)
        return bool(references.keep_probe)

    def finish(self, record: RunRecord, plan: Plan) -> RunRecord:
        if self.fitted or not self._is_whole():  # a model that is whole keeps any edits to its config
            references = self._stored_references()
            for name in REFERENCES:
                setattr(record, name, getattr(references, name))
            assemble(record, training_summary(record, plan.recipe), plan.tokenizer, self.output)
        config = read_json(self.output / "config.json")
        if plan is not self.few_shot and "merging_margin" not in (summary := config["training_summary"]):
            gc.collect()  # the training model goes before the saved one is loaded
            summary["merging_margin"] = measure_margin(self.output, record)
            write_json(self.output / "config.json", config)
        return RunRecord.load(self.output)

    def _is_whole(self) -> bool:
        with suppress(ValueError, OSError):
            load_network(self.output)
            RunRecord.load(self.output)
            return True
        return False

    def _finished(self, plan: Plan) -> dict[int, FoldResult]:
        found = finished_folds(self.rows, self.folder)
        return intact_folds({k: x for k, x in found.items() if plan is not self.few_shot or not x.history}, self.output)

    def _prepare(self, plan: Plan, finished: list[int]) -> FoldFitter:
        """Run the frozen layers, and measure the references if that is still to do."""
        rows, measured, places = self.rows, self.references().baselines, np.arange(len(self.rows.posts))
        apart = None if measured or plan is self.few_shot else self.few_shot
        if apart:
            places = reference_rows(rows)
        passes = len(apart.tokenizer.question.hypotheses) * len(places) / len(rows.posts) if apart else 0
        announce_training(plan, rows, rows.fold_count - len(finished), passes)
        if apart:
            sample = LabelledData(rows.labels, rows.posts.take(places), rows.folds[places])
            self._store(measure_references(rows, self._fitter(apart, sample), places))
        fitter = self._fitter(plan, rows, finished)
        if not (measured or apart):
            self._store(measure_references(rows, fitter if fitter.few_shot else None, places))
        on_main(lambda: mark_unfinished(self.output))
        return fitter

    def _fitter(self, plan: Plan, rows: LabelledData, finished: Sequence[int] = ()) -> FoldFitter:
        gc.collect()  # an earlier plan's model
        model = build_model(plan.recipe, rows.labels, plan.tokenizer)
        on_main(lambda: refuse_other_trunk(model, self.output, list(finished)))
        return FoldFitter(model, plan.recipe, rows, encode(model, rows, self.folder))

    def _store(self, references: References) -> None:
        on_main(lambda: write_json(self.folder / REFERENCES_FILE, asdict(references)))

    def _stored_references(self) -> References:
        file = self.folder / REFERENCES_FILE
        return References(**read_json(file)) if holds_json(file, "baselines") else References()


def training_summary(record: RunRecord, recipe: Recipe) -> dict[str, Any]:
    """What the model and its card say of the run. Scores by target stay behind, since targets are users' text."""
    return {
        "recipe": recipe.name,
        "rows": len(record.data.posts),
        "columns": record.data.posts.columns.for_config(),
        "notes": fault_notes(record),
    } | {split: {k: v for k, v in scores.items() if k != "by_target"} for split, scores in record.metrics.items()}
