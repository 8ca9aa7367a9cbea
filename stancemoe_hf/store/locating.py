"""Finds a model in a folder or on the Hub, or says why not."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub.errors import HFValidationError
from transformers.utils import cached_file

from ..model.errors import StanceMoEError
from ..model.integrity import Folder, check_format, checksum
from ..runtime.files import holds_json, read_json


def find_config(name: str, what: str = "model") -> Path:
    """Say in a line why `name` cannot be loaded, where transformers would take a page."""
    try:
        file = Path(name, "config.json") if Path(name).is_dir() else cached_file(name, "config.json")
    except (OSError, HFValidationError):
        raise StanceMoEError(
            f"Cannot find the {what} {name!r}: there is no such folder, and the Hub lacks it or is out of reach. "
            "Check the name, the network and, for a private repo, `hf auth login`."
        ) from None
    if file and Path(file).exists():
        return Path(file)
    if Path(name, "run").exists():
        raise StanceMoEError(f"The training of {name} has not finished. Run the same command again to finish it.")
    raise StanceMoEError(f"{name} holds no {what}: it has no config.json.")


def read_config(name: str) -> dict[str, Any]:
    """A StanceMoE model's config.json as it is stored. A fold's gets what it takes from its ensemble."""
    if not holds_json(file := find_config(name), "model_type"):
        raise StanceMoEError(f"The config.json of {name} is damaged. Copy or download the model again.")
    if not (stored := read_json(file))["model_type"].startswith("stancemoe"):
        raise StanceMoEError(f"{name} is not a StanceMoE model. Train one on it: stancemoe train DATA --encoder {name}")
    check_format(stored.get("format_version", 1))
    if stored.get("is_fold"):
        whole = Folder(name)
        stored |= {"logit_temperature": whole.config["logit_temperature"], "checksums": whole.checksums(whole.fold)}
    return stored


def checksums(files: Iterable[Path]) -> list[str]:
    return list(map(checksum, files))


def model_id(name: str) -> str:
    """A short name for a model's answers, the same for every copy of it.

    Its letter keeps it text in a spreadsheet, and is z where no labelled post went into the model.
    """
    settings = read_config(name)
    if settings.get("tokenizer_id"):  # these two may be edited, and are stored nowhere else
        tokenizer = Folder(name).read("tokenizer_config.json")
        settings |= {key: tokenizer.get(key) for key in ("model_max_length", "keep_end")}
    summary = settings.get("training_summary", {})
    letter = "z" if summary.get("zero_shot") or summary.get("calibrated") is False else "m"
    return letter + hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]
