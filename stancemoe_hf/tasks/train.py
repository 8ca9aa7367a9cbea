"""From files of labelled posts to a model folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data import USUAL_COLUMNS, Columns, Source
from ..data.splits import read_data
from ..fitting.building import plans
from ..fitting.preflight import summarise
from ..fitting.recipe import Recipe, load_recipe
from ..fitting.workspace import claim, run_settings
from ..runtime.devices import on_main
from ..store.run_record import RunRecord
from .run import Run

logger = logging.getLogger(__name__)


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
    rows = read_data(data, test, columns, recipe.folds, recipe.seed, target, recipe.guess_target)
    plan, few_shot = plans(recipe, rows, target)
    summarise(rows, plan.tokenizer, plan.recipe)
    with claim(output, run_settings("train", plan.recipe, rows, target=target), rows) as folder:
        run = Run(rows, output, folder, few_shot)
        if few_shot and run.references().keep_probe:
            plan = few_shot  # as an earlier call chose
        record = run.fit_folds(plan)
        if few_shot and plan is not few_shot and recipe.fine_tune_from and run.prefers_probe(record):
            logger.info(
                "Out of fold, fine-tuning did worse than a linear probe on the frozen encoder, so that is kept."
            )
            record = run.fit_folds(plan := few_shot)
        return on_main(lambda: run.finish(record, plan))
