"""The paper's whole study: every method on the same folds, and then its tables and plots."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ..data import USUAL_COLUMNS, Columns, Source
from ..data.labelled import LabelledData
from ..data.splits import read_data
from ..fitting.building import plans
from ..fitting.folds import cross_validate, finished_folds
from ..fitting.preflight import summarise, summarise_rows
from ..fitting.recipe import Recipe, load_recipe
from ..fitting.workspace import claim, run_settings
from ..model.errors import StanceMoEError
from ..runtime.devices import on_main
from ..runtime.files import write_json, write_text
from ..runtime.overwriting import check_replaceable, remember
from ..store.run_record import RunRecord
from ..study.fitters import Fitters
from ..study.markup import latex_document
from ..study.methods import Method, all_methods, choose_methods
from ..study.paper_tables import paper_tables
from ..study.plots import save_plots
from ..study.results import study_results, write_predictions

logger = logging.getLogger(__name__)

MOST_SEEDS = 100
WRITTEN = (
    *("results.json", "predictions/*.csv", "tables.tex", "comparison.png", "confusion.png", "figure2.png"),
    *(f"{name}.{suffix}" for name in ("table[124]", "times") for suffix in ("md", "tex", "csv")),
)


def compare(
    data: Source | Sequence[Source],
    output: str | Path,
    *,
    test: Source,
    methods: str | Sequence[str] | None = None,
    ablations: bool = False,
    seeds: int = 1,
    recipe: str | Path | Recipe = "default",
    columns: Columns = USUAL_COLUMNS,
    target: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train and test each method, write the tables into `output`, and return what its results.json holds.

    Called again, it trains only what the folder lacks, and reports on all that is finished there.

    Args:
        methods: names such as "svm" and "stancemoe". With none, all rows of the paper's Table 1.
        ablations: add StanceMoE without each expert, and with eq. 8 as printed.
        seeds: how many times each method is trained, on the same folds.
        overwrite: replace tables and plots in `output` even if they have been edited.
        settings: any setting of a recipe, as for `train`.
    """
    output, recipe = Path(output).expanduser(), load_recipe(recipe, **settings)
    chosen = choose_methods(recipe, methods, ablations)
    if not isinstance(seeds, int) or not 1 <= seeds <= MOST_SEEDS:
        raise StanceMoEError(f"seeds is how many times to train each method, from 1 to {MOST_SEEDS}; got {seeds!r}.")
    if test is None:
        raise StanceMoEError("Methods are compared on posts that none was trained on. Give them as test.")
    rows, tokenizer, fitted = (
        read_data(data, test, columns, recipe.folds, recipe.seed, target, recipe.guess_target),
        None,
        recipe,
    )
    if all(method.family == "classical" for method in chosen):
        summarise_rows(rows)
    else:
        fitted, tokenizer = plans(recipe, rows, target)[0]
        summarise(rows, tokenizer, fitted)
    with claim(output, run_settings("compare", recipe, rows, target=target), rows) as folder:
        on_main(lambda: _refuse_edited(output, overwrite))
        fitters = Fitters(fitted, rows, tokenizer, target, folder)
        for seed in range(recipe.seed, recipe.seed + seeds):
            for method in chosen:
                _run(method, seed, fitters, folder)
        on_main(lambda: _refuse_edited(output, overwrite))  # a study takes hours, and its tables may be in use
        return on_main(lambda: _report(rows, recipe, folder, output))


def _run(method: Method, seed: int, fitters: Fitters, folder: Path) -> None:
    data, own, name = fitters.data, _place(folder, method, seed), f"{method.title}, seed {seed}"
    finished = on_main(lambda: finished_folds(data, own))
    logger.info("%s%s", name, f": keeping {len(finished)} finished folds of {data.fold_count}." if finished else "")
    if len(finished) == data.fold_count:
        return
    try:
        cross_validate(partial(fitters.fit, method, seed), data, own, finished, name)
    except StanceMoEError:
        # A method whose folds all diverge is a finding, which the tables state. It must not end the study.
        if len(on_main(lambda: finished_folds(data, own))) < data.fold_count:
            raise


def _place(folder: Path, method: Method, seed: int) -> Path:
    return folder / method.name / f"seed-{seed}"


def _finished(method: Method, data: LabelledData, recipe: Recipe, folder: Path) -> dict[int, RunRecord]:
    records = {}
    for seed in count(recipe.seed):
        if len(folds := finished_folds(data, _place(folder, method, seed))) < data.fold_count:
            break
        records[seed] = RunRecord(data, list(folds.values()))
    return records


def _report(data: LabelledData, recipe: Recipe, folder: Path, output: Path) -> dict[str, Any]:
    runs = [(method, _finished(method, data, recipe, folder)) for method in all_methods(recipe).values()]
    results, outcomes = study_results(runs, data, recipe)
    if not outcomes:
        raise StanceMoEError("Every fold diverged. Lower learning_rate in the recipe, and use a new --output.")
    try:
        write_json(output / "results.json", results)
        for outcome in outcomes:
            write_predictions(outcome, data, output / "predictions" / f"{outcome.method.name}.csv")
        for table in (tables := paper_tables(results)):
            table.save(output)
        write_text(output / "tables.tex", latex_document(tables))
        save_plots(results, output)
    finally:
        for file in _written(output):
            remember(file)
    return results


def _written(output: Path) -> list[Path]:
    return [file for pattern in WRITTEN for file in output.glob(pattern)]


def _refuse_edited(output: Path, overwrite: bool) -> None:
    for file in _written(output):
        check_replaceable(file, overwrite)
