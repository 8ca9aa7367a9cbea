"""From files of labelled posts to a model folder."""

import gc
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data import USUAL_COLUMNS, Columns, Source
from ..data.labelled import LabelledData
from ..data.splits import read_data
from ..fitting.building import build_model, for_rows, make_tokenizer
from ..fitting.folds import FoldFitter, cross_validate, encode, fault_notes, finished_folds
from ..fitting.learning_curve import learning_curve, zero_shot_labels
from ..fitting.preflight import announce_training, check_disk, summarise
from ..fitting.recipe import Recipe, load_recipe
from ..fitting.workspace import claim, run_settings
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.devices import on_main
from ..runtime.files import holds_json, read_json, write_json
from ..runtime.progress import Progress
from ..scoring.merging import merged_agreement
from ..stats.metrics import score
from ..store.folder import add_fold, assemble, intact_folds, mark_unfinished, refuse_other_trunk
from ..store.run_record import FoldResult, RunRecord
from ..study.classical import fit_classical

logger = logging.getLogger(__name__)

BASELINES = "baselines.json"


def train(
    data: Source | Sequence[Source],
    output: str | Path,
    *,
    test: Source | None = None,
    recipe: str | Path | Recipe = "default",
    columns: Columns = USUAL_COLUMNS,
    target: str | None = None,
    **settings: Any,
) -> RunRecord:
    """Train a fold ensemble into the folder `output`. Called again after a kill, it keeps the finished folds.

    Args:
        data: files, Hub data sets, `datasets.Dataset`s or DataFrames of labelled posts, which are joined.
        test: labelled posts that are scored and never trained on.
        target: the one target of all posts. A target for each post comes from a column.
        settings: any setting of a recipe, such as `encoder`, `folds` or `epochs`, to override it.
    """
    output, recipe = Path(output).expanduser(), load_recipe(recipe, **settings)
    rows = read_data(data, test, columns, recipe.folds, recipe.seed, target)
    tokenizer = make_tokenizer(recipe, rows, target)
    recipe = for_rows(recipe, rows, tokenizer)
    summarise(rows, tokenizer, recipe)
    with claim(output, run_settings("train", recipe, rows, target=target), rows) as folder:
        record = _fit_folds(recipe, rows, tokenizer, output, folder)
        return on_main(lambda: _finish(record, recipe, tokenizer, output, folder))


def _fit_folds(
    recipe: Recipe, rows: LabelledData, tokenizer: StanceMoETokenizer, output: Path, folder: Path
) -> RunRecord:
    finished = on_main(lambda: intact_folds(finished_folds(rows, folder), output))
    if finished:
        logger.info("Keeping %d finished folds of %d.", len(finished), rows.fold_count)
    if left := rows.fold_count - len(finished):
        on_main(lambda: check_disk(recipe, rows, tokenizer, output, left))
        model = build_model(recipe, rows.labels, tokenizer)
        on_main(lambda: refuse_other_trunk(model, output, list(finished)))
        on_main(lambda: mark_unfinished(output))
        announce_training(model, recipe, rows, left)
        fitter = FoldFitter(model, recipe, rows, encode(model, rows, folder))
        baselines = _baselines(fitter)
    saved = list(finished)

    def fit_fold(fold: int, progress: Progress) -> FoldResult:
        trained, result = fitter(fold, progress)
        on_main(lambda: write_json(folder / BASELINES, baselines))  # a run that resumes may load no model
        result.checksums = on_main(lambda: add_fold(trained, output, fold, saved))
        saved.append(fold)
        return result

    return cross_validate(fit_fold, rows, folder, finished)


def _finish(record: RunRecord, recipe: Recipe, tokenizer: StanceMoETokenizer, output: Path, folder: Path) -> RunRecord:
    if holds_json(folder / BASELINES, "scores"):
        known = read_json(folder / BASELINES)
        record.baselines, record.learning_curve = known["scores"], known["learning_curve"]
    assemble(record, summary := training_summary(record, recipe), tokenizer, output)
    gc.collect()  # the training model goes before the saved one is loaded
    if (agreement := merged_agreement(output, record)) is not None:
        assemble(record, summary | {"merged_agreement": agreement}, tokenizer, output)
    return RunRecord.load(output)


def _baselines(fitter: FoldFitter) -> dict[str, Any]:
    """What the model must beat on the same rows, and whether more labels would help."""
    data = replace(fitter.data, test=None)
    words = RunRecord(data, [fit_classical("lr", data, fold) for fold in range(data.fold_count)])
    predicted = {"zero-shot": zero_shot_labels(fitter)} if fitter.starts_at_zero_shot else {}
    predicted["TF-IDF"] = words.logits.argmax(1)
    scores = {
        name: score(fitter.gold, labels, data.labels, groups=data.posts.groups) | {"predicted": labels.tolist()}
        for name, labels in predicted.items()
    }
    return {"scores": scores, "learning_curve": learning_curve(fitter) if fitter.starts_at_zero_shot else []}


def training_summary(record: RunRecord, recipe: Recipe) -> dict[str, Any]:
    """What the model and its card say of the run. Scores by target stay behind, since targets are users' text."""
    columns = record.data.posts.columns
    return {
        "recipe": recipe.name,
        "rows": len(record.data.posts),
        "columns": {role: getattr(columns, role) for role in ("text", "label", "target", "coder")},
        "notes": fault_notes(record),
    } | {split: {k: v for k, v in scores.items() if k != "by_target"} for split, scores in record.metrics.items()}
