"""From files of labelled posts to a model folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from ..data import USUAL_COLUMNS, Columns, Source
from ..data.splits import read_data
from ..fitting.folds import FoldFitter, build_model, cross_validate, encode, fault_notes, finished_folds
from ..fitting.preflight import check_disk, make_tokenizer, summarise
from ..fitting.recipe import Recipe, load_recipe
from ..fitting.workspace import claim, run_settings
from ..model.card import model_card
from ..model.configuration_stancemoe import StanceMoEConfig, StanceMoEEnsembleConfig
from ..model.ensemble import save_fold, save_root
from ..model.errors import StanceMoEError
from ..model.integrity import checksums
from ..model.modeling_stancemoe import TRUNK_SHARD
from ..runtime.devices import on_main
from ..runtime.files import holds_json, remove, staged, write_text
from ..runtime.progress import Progress
from ..store.run_record import FoldResult, RunRecord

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
    rows = read_data(data, test, columns, recipe.folds, recipe.seed, target)
    tokenizer = make_tokenizer(recipe, rows, target)
    summarise(rows, tokenizer, recipe)
    with claim(output, run_settings("train", recipe, rows, target=target), rows) as folder:
        finished = on_main(lambda: _intact(finished_folds(rows, folder), output))
        if finished:
            logger.info("Keeping %d finished folds of %d.", len(finished), recipe.folds)
        if left := recipe.folds - len(finished):
            on_main(lambda: check_disk(recipe, rows, tokenizer, output, left))
            model = build_model(recipe, rows.labels, tokenizer)
            on_main(lambda: _refuse_other_trunk(model, output, list(finished)))
            on_main(lambda: _mark_unfinished(output))
            fitter = FoldFitter(model, recipe, rows, encode(model, rows, folder))
        saved = list(finished)

        def fit_fold(fold: int, progress: Progress) -> FoldResult:
            trained, result = fitter(fold, progress)
            result.checksums = on_main(lambda: _save(trained, output, fold, saved))
            saved.append(fold)
            return result

        record = cross_validate(fit_fold, rows, folder, finished)
        on_main(lambda: _assemble(record, recipe, tokenizer, output))
        return on_main(lambda: RunRecord.load(output))


def training_summary(record: RunRecord, recipe: Recipe) -> dict[str, Any]:
    """What the model and its card say of the run. Scores by target stay behind, since targets are users' text."""
    columns = record.data.posts.columns
    return {
        "recipe": recipe.name,
        "rows": len(record.data.posts),
        "columns": {"text": columns.text, "label": columns.label, "target": columns.target},
        "notes": fault_notes(record),
    } | {split: {k: v for k, v in scores.items() if k != "by_target"} for split, scores in record.metrics.items()}


def _mark_unfinished(output: Path) -> None:
    # While folds are missing, the folder must not pass for a finished model.
    remove(output / "config.json")
    remove(output / "run" / "metrics.json")


def _refuse_other_trunk(model: Any, output: Path, finished: list[int]) -> None:
    """New folds link to the trunk that is saved, and an encoder on the Hub can change under its name."""
    if not finished or not (trunk := model.trunk_parameters()):
        return
    saved = load_file(output / f"fold-{finished[0]}" / TRUNK_SHARD)
    if saved.keys() != trunk.keys() or not all(saved[name].equal(value.cpu()) for name, value in trunk.items()):
        raise StanceMoEError(f"The encoder has changed since the run in {output} began. Choose another --output.")


def _save(model: Any, output: Path, fold: int, saved: list[int]) -> dict[str, str]:
    with staged(folder := output / f"fold-{fold}") as scratch:
        save_fold(model, scratch, output / f"fold-{saved[0]}" if saved else None)
    return _checksums(folder)


def _checksums(folder: Path) -> dict[str, str]:
    # The config is left out because it is written again, with the temperature, once all folds are done.
    files = sorted(file for file in folder.glob("[!.]*.*") if file.name != "config.json")
    return dict(zip((file.name for file in files), checksums(files), strict=True))


def _intact(finished: dict[int, FoldResult], output: Path) -> dict[int, FoldResult]:
    intact = {}
    for fold, result in finished.items():
        folder = output / f"fold-{fold}"
        if holds_json(folder / "config.json", "model_type") and result.checksums.items() <= _checksums(folder).items():
            intact[fold] = result
        else:
            logger.warning("The checkpoint of fold %d is damaged, so it is trained again.", fold)
    return intact


def _assemble(record: RunRecord, recipe: Recipe, tokenizer: Any, output: Path) -> None:
    for fold in range(recipe.folds):
        config = StanceMoEConfig.from_pretrained(output / f"fold-{fold}")
        config.logit_temperature = record.temperature
        with staged(output / f"fold-{fold}" / "config.json") as scratch:
            config.to_json_file(scratch)
    settings = {key: value for key, value in config.to_dict().items() if key not in ("model_type", "auto_map")}
    settings |= {"fold_weights": record.fold_weights, "training_summary": training_summary(record, recipe)}
    ensemble = StanceMoEEnsembleConfig(**settings)
    tokenizer.save_pretrained(output)
    if not (output / "config.json").exists():  # a finished model's card may have been edited
        write_text(output / "README.md", model_card(ensemble, tokenizer))
    record.save_scores(output / "run")
    save_root(ensemble, output)
