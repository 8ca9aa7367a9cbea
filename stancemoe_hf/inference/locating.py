"""Finds a model in a folder or on the Hub, or says why not."""

from pathlib import Path
from typing import Any

from huggingface_hub.errors import HFValidationError
from transformers import AutoConfig
from transformers.utils import cached_file

from ..configuration_stancemoe import StanceMoEConfig
from ..errors import StanceMoEError


def find_config(name: str, what: str = "model") -> None:
    """Say in a line why `name` cannot be loaded, where transformers would take a page."""
    if Path(name).is_dir():
        if (Path(name) / "config.json").exists():
            return
        if (Path(name) / "run").exists():
            raise StanceMoEError(f"The training of {name} has not finished. Run the same command again to finish it.")
        raise StanceMoEError(f"The folder {name} holds no {what}: it has no config.json.")
    try:
        cached_file(name, "config.json")
    except (OSError, HFValidationError):
        raise StanceMoEError(
            f"Cannot find the {what} {name!r}: there is no such folder, and the Hub lacks it or is out of reach. "
            "Check the name, the network and, for a private repo, `hf auth login`."
        ) from None


def load_config(name: str) -> Any:
    find_config(name)
    if not StanceMoEConfig.get_config_dict(name)[0].get("model_type", "").startswith(StanceMoEConfig.model_type):
        raise StanceMoEError(f"{name} is not a StanceMoE model. Train one on it: stancemoe train DATA --encoder {name}")
    return AutoConfig.from_pretrained(name)
