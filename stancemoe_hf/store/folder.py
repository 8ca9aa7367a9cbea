"""Writing a model folder fold by fold, and finding what a stopped run left in one."""

import logging
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from ..model.checkpoint import StanceMoEPreTrainedModel
from ..model.configuration_stancemoe import StanceMoEConfig, StanceMoEEnsembleConfig
from ..model.ensemble import save_fold, save_root, save_weights
from ..model.errors import StanceMoEError
from ..model.integrity import FOLD_WEIGHTS, TRUNK_WEIGHTS, checksum
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.files import remove, staged, write_text
from .card import model_card
from .run_record import FoldResult, RunRecord

logger = logging.getLogger(__name__)


def save_single(model: StanceMoEForSequenceClassification, output: Path) -> None:
    """A model without folds, with its tokenizer and a new card."""
    remove(output / "README.md")
    model.save_pretrained(output)


def finish_saving(model: StanceMoEPreTrainedModel, folder: Path) -> None:
    """Add a card if there is none, and take out of the folds what format 1 repeated in each."""
    if not (card := folder / "README.md").exists():
        write_text(card, model_card(model.config, model.tokenizer and model.tokenizer.model_max_length))
    repeated = {file.name for file in folder.glob("*.py")} - {"relay.py"}
    repeated |= {"tokenizer.json", TRUNK_WEIGHTS, "model.safetensors", "model.safetensors.index.json"}
    for fold in range(len(getattr(model.config, "fold_weights", []))):
        for name in repeated:
            remove(folder / f"fold-{fold}" / name)


def mark_unfinished(output: Path) -> None:
    # While folds are missing, the folder must not pass for a finished model.
    remove(output / "config.json")
    remove(output / "run" / "metrics.json")


def refuse_other_trunk(model: StanceMoEForSequenceClassification, output: Path, finished: list[int]) -> None:
    """New folds share the trunk that is saved, and an encoder on the Hub can change under its name."""
    if not finished or not (trunk := model.trunk_parameters()):
        return
    saved = load_file(output / TRUNK_WEIGHTS)
    if saved.keys() != trunk.keys() or not all(saved[name].float().equal(x.cpu()) for name, x in trunk.items()):
        raise StanceMoEError(f"The encoder has changed since the run in {output} began. Choose another --output.")


def add_fold(model: StanceMoEForSequenceClassification, output: Path, fold: int, saved: list[int]) -> dict[str, str]:
    """Save a fold, and with the first one the trunk. Returns the checksums of what the fold needs."""
    files = [f"fold-{fold}/config.json", f"fold-{fold}/{FOLD_WEIGHTS}"]
    if trunk := model.trunk_parameters():
        files.append(TRUNK_WEIGHTS)
        if not saved:
            with staged(output / TRUNK_WEIGHTS) as scratch:
                save_weights(trunk, scratch)
    with staged(output / f"fold-{fold}") as scratch:
        save_fold(model, scratch)
    return {file: checksum(output / file) for file in files}


def intact_folds(finished: dict[int, FoldResult], output: Path) -> dict[int, FoldResult]:
    if any("tokenizer.json" in result.checksums for result in finished.values()):  # as each fold of format 1 has
        raise StanceMoEError(f"The run in {output} is from an earlier release. Choose another --output.")
    files = {file for result in finished.values() for file in result.checksums if (output / file).is_file()}
    found = {file: checksum(output / file) for file in files}
    intact = {fold: result for fold, result in finished.items() if result.checksums.items() <= found.items()}
    for fold in finished.keys() - intact.keys():
        logger.warning("The checkpoint of fold %d is damaged, so it is trained again.", fold)
    return intact


def assemble(record: RunRecord, summary: dict[str, Any], tokenizer: StanceMoETokenizer, output: Path) -> None:
    """Make the saved folds one model."""
    settings = StanceMoEConfig.from_pretrained(output / "fold-0").of_one_fold(is_fold=False).to_dict()
    del settings["model_type"]
    settings |= {"logit_temperature": record.temperature, "training_summary": summary}
    ensemble = StanceMoEEnsembleConfig(**settings, fold_weights=record.fold_weights)
    if not (output / "config.json").exists():  # a finished model's card may have been edited
        write_text(output / "README.md", model_card(ensemble, tokenizer.model_max_length))
    record.save_scores(output / "run")
    save_root(ensemble, tokenizer, output)
