"""Recipes: every setting of a run, as a YAML file."""

import math
import os
import re
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import yaml

from ..data.decoding import open_text
from ..model.configuration_stancemoe import EXPERTS
from ..model.errors import StanceMoEError
from ..model.lexicon import CONTRAST_WORDS, CUE_WORDS

BUILT_IN = Path(__file__).parent.parent / "recipes"
MOST_ADDED_EPOCHS = 8
# A setting that is named is meant, so it turns off the floor that its base recipe puts under it.
FLOORS = {"epochs": "min_steps", "frozen_share": "min_trained_layers"}

# The smallest and largest value of each number.
RANGES = {
    "folds": (2, 100),
    "epochs": (1, 1000),
    "min_steps": (0, 10**6),
    "min_trained_layers": (1, 1000),
    "patience": (0, 1000),
    "max_length": (8, 8192),
    "batch_size": (1, 4096),
    "seed": (0, 2**31),
    "learning_rate": (0.0, math.inf),
    "head_learning_rate": (0.0, math.inf),
    **dict.fromkeys(("warmup", "label_smoothing", "frozen_share", "keep_end", "class_balance"), (0.0, 1.0)),
}


@dataclass(frozen=True)
class Recipe:
    """docs/training.md explains each setting. The values here are those of a stock Trainer run with a new head."""

    name: str
    encoder: str
    folds: int
    epochs: int
    max_length: int
    batch_size: int
    learning_rate: float
    label_smoothing: float
    seed: int = 42
    head_learning_rate: float | None = None
    warmup: float = 0.0
    min_steps: int = 0
    patience: int = 0
    frozen_share: float = 0.0
    min_trained_layers: int = 1
    probe_first: bool = False
    class_balance: float = 0.0
    keep_end: float = 0.0
    target_template: str = "{target}"
    guess_target: bool = False
    cue_words: list[str] = field(default_factory=lambda: list(CUE_WORDS["english"]))
    contrast_words: list[str] = field(default_factory=lambda: list(CONTRAST_WORDS["english"]))
    experts: list[str] = field(default_factory=lambda: list(EXPERTS))
    contrast_as_printed: bool = False
    student_encoder: str = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value, kind = getattr(self, name), int if isinstance(low, int) else (int, float)
            if (name, value) != ("head_learning_rate", None) and not (isinstance(value, kind) and low <= value <= high):
                number = "whole number" if kind is int else "number"
                raise StanceMoEError(f"{name} must be a {number} from {low:g} to {high:g}; got {value!r}.")
        if "{target}" not in str(self.target_template):
            raise StanceMoEError("target_template must hold {target} and be quoted, as in 'I support {target}.'")

    def epochs_for(self, rows: int) -> int:
        """Few rows make few steps, so they get more passes."""
        return max(self.epochs, min(MOST_ADDED_EPOCHS, math.ceil(self.min_steps / math.ceil(rows / self.batch_size))))


def load_recipe(recipe: "str | Path | Recipe" = "default", **overrides: Any) -> Recipe:
    """A built-in recipe by name, or a YAML file. A file changes the recipe that its `base` names, or `default`."""
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(recipe, Recipe):
        return replace(recipe, **_checked(overrides, Path()))
    path = _find(recipe)
    try:
        settings = yaml.safe_load(_read(path)) or {}
    except yaml.YAMLError as error:
        raise StanceMoEError(f"The recipe {recipe} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise StanceMoEError(f"The recipe {recipe} must be lines of `setting: value`, such as `epochs: 4`.")
    base = settings.pop("base", None if path.parent == BUILT_IN else "default")
    if base is not None and base not in recipe_names():
        raise StanceMoEError(f"base must be one of {', '.join(recipe_names())}; got {base!r}.")
    settings = _checked(settings, path.parent) | _checked(overrides, Path()) | {"name": path.stem}
    return replace(load_recipe(base), **settings) if base else Recipe(**settings)


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def _find(recipe: str | Path) -> Path:
    if recipe in recipe_names():
        return BUILT_IN / f"{recipe}.yaml"
    if not Path(recipe).is_file():
        raise StanceMoEError(
            f"There is no recipe {str(recipe)!r}. Name a YAML file or one of {', '.join(recipe_names())}."
        )
    return Path(recipe)


def _checked(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    known = [setting.name for setting in fields(Recipe)]
    checked: dict[str, Any] = {floor: RANGES[floor][0] for name, floor in FLOORS.items() if name in settings}
    for key, value in settings.items():
        if key not in known:
            raise StanceMoEError(f"A recipe has no setting {key!r}. It has: {', '.join(known[1:])}.")
        if key in ("cue_words", "contrast_words"):
            value = _word_list(value, CUE_WORDS if key == "cue_words" else CONTRAST_WORDS, folder)
        elif key.endswith("encoder"):
            value = os.path.expanduser(str(value))  # noqa: PTH111 (a Path would put backslashes in a Hub name)
        elif key in RANGES and re.fullmatch(r"\d+e-\d+", str(value)):  # YAML reads 5e-5 as text
            value = float(value)
        checked[key] = value
    return checked


def _word_list(source: Any, built_in: dict[str, tuple[str, ...]], folder: Path) -> list[str]:
    """Words as a list, as built-in lists such as `english+arabic`, or as a file with one word or phrase a line."""
    if not isinstance(source, str | Path):
        return [str(word) for word in source]
    words: list[str] = []
    for part in str(source).split("+") if not (folder / source).is_file() else [str(source)]:
        if part in built_in:
            words += built_in[part]
        elif (folder / part).is_file():
            words += filter(None, map(str.strip, _read(folder / part).splitlines()))
        else:
            raise StanceMoEError(f"There is no word list {part!r}. Name a text file or one of {', '.join(built_in)}.")
    return words


def _read(path: Path) -> str:
    with open_text(path, None) as file:
        return file.read()
