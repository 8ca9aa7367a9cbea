"""Writing a model folder fold by fold, and finding what a stopped run left in one."""

import logging
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from ..model.card import model_card
from ..model.configuration_stancemoe import StanceMoEConfig, StanceMoEEnsembleConfig
from ..model.ensemble import save_fold, save_root
from ..model.errors import StanceMoEError
from ..model.integrity import checksums
from ..model.modeling_stancemoe import TRUNK_SHARD
from ..runtime.files import holds_json, remove, staged, write_text
from .run_record import FoldResult, RunRecord

logger = logging.getLogger(__name__)


def save_single(model: Any, output: Path) -> None:
    """A model without folds, with its tokenizer and card."""
    model.save_pretrained(output)
    write_text(output / "README.md", model_card(model.config, model.tokenizer))


def mark_unfinished(output: Path) -> None:
    # While folds are missing, the folder must not pass for a finished model.
    remove(output / "config.json")
    remove(output / "run" / "metrics.json")


def refuse_other_trunk(model: Any, output: Path, finished: list[int]) -> None:
    """New folds link to the trunk that is saved, and an encoder on the Hub can change under its name."""
    if not finished or not (trunk := model.trunk_parameters()):
        return
    saved = load_file(output / f"fold-{finished[0]}" / TRUNK_SHARD)
    if saved.keys() != trunk.keys() or not all(saved[name].equal(value.cpu()) for name, value in trunk.items()):
        raise StanceMoEError(f"The encoder has changed since the run in {output} began. Choose another --output.")


def add_fold(model: Any, output: Path, fold: int, saved: list[int]) -> dict[str, str]:
    with staged(folder := output / f"fold-{fold}") as scratch:
        save_fold(model, scratch, output / f"fold-{saved[0]}" if saved else None)
    return _checksums(folder)


def _checksums(folder: Path) -> dict[str, str]:
    # The config is left out because it is written again, with the temperature, once all folds are done.
    files = sorted(file for file in folder.glob("[!.]*.*") if file.name != "config.json")
    return dict(zip((file.name for file in files), checksums(files), strict=True))


def intact_folds(finished: dict[int, FoldResult], output: Path) -> dict[int, FoldResult]:
    intact = {}
    for fold, result in finished.items():
        folder = output / f"fold-{fold}"
        if holds_json(folder / "config.json", "model_type") and result.checksums.items() <= _checksums(folder).items():
            intact[fold] = result
        else:
            logger.warning("The checkpoint of fold %d is damaged, so it is trained again.", fold)
    return intact


def assemble(record: RunRecord, summary: dict[str, Any], tokenizer: Any, output: Path) -> None:
    for fold in range(len(record.results)):
        config = StanceMoEConfig.from_pretrained(output / f"fold-{fold}")
        config.logit_temperature = record.temperature
        with staged(output / f"fold-{fold}" / "config.json") as scratch:
            config.to_json_file(scratch)
    settings = {key: value for key, value in config.to_dict().items() if key not in ("model_type", "auto_map")}
    settings |= {"fold_weights": record.fold_weights, "training_summary": summary}
    ensemble = StanceMoEEnsembleConfig(**settings)
    tokenizer.save_pretrained(output)
    if not (output / "config.json").exists():  # a finished model's card may have been edited
        write_text(output / "README.md", model_card(ensemble, tokenizer))
    record.save_scores(output / "run")
    save_root(ensemble, output)
