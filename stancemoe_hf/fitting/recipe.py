"""Recipes: every setting of a run, as a YAML file."""

import math
import os
from dataclasses import asdict, field, fields
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, ValidationError
from pydantic.dataclasses import dataclass

from ..data.decoding import open_text
from ..model.configuration_stancemoe import EXPERTS
from ..model.errors import StanceMoEError
from .lexicon import CONTRAST_WORDS, CUE_WORDS

BUILT_IN = Path(__file__).parent.parent / "recipes"
MOST_ADDED_EPOCHS = 8
# A setting that is named is meant, so it turns off what its base recipe would put in its way.
IMPLIED: dict[str, dict[str, int | None]] = {
    "target_template": {"opposing_template": None, "rival_template": None},
    "epochs": {"min_steps": 0, "fine_tune_from": 0},
    "frozen_share": {"min_trained_layers": 1, "fine_tune_from": 0},
}

Share = Annotated[float, Field(ge=0, le=1)]
Template = Annotated[str, Field(pattern=r"\{target\}")]


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Recipe:
    """docs/training.md explains each setting. The values here are those of a stock Trainer run with a new head."""

    name: str
    encoder: str
    folds: Annotated[int, Field(ge=2, le=100)]
    epochs: Annotated[int, Field(ge=1, le=1000)]
    max_length: Annotated[int, Field(ge=8, le=8192)]
    batch_size: Annotated[int, Field(ge=1, le=4096)]
    learning_rate: NonNegativeFloat
    label_smoothing: Share
    seed: Annotated[int, Field(ge=0, le=2**31)] = 42
    head_learning_rate: NonNegativeFloat | None = None
    warmup: Share = 0.0
    min_steps: NonNegativeInt = 0
    patience: NonNegativeInt = 0
    frozen_share: Share = 0.0
    min_trained_layers: NonNegativeInt = 1
    fine_tune_from: NonNegativeInt = 0
    probe_first: bool = False
    class_balance: Share = 0.0
    keep_end: Share = 0.0
    target_template: Template = "{target}"
    opposing_template: Template | None = None
    rival_template: Template | None = None
    neutral_threshold: float = 0.0
    guess_target: bool = False
    cue_words: list[str] = field(default_factory=lambda: list(CUE_WORDS["english"]))
    contrast_words: list[str] = field(default_factory=lambda: list(CONTRAST_WORDS["english"]))
    experts: list[str] = field(default_factory=lambda: list(EXPERTS))
    contrast_as_printed: bool = False
    student_encoder: str = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"

    def epochs_for(self, rows: int) -> int:
        """Few rows make few steps, so they get more passes."""
        return max(self.epochs, min(MOST_ADDED_EPOCHS, math.ceil(self.min_steps / math.ceil(rows / self.batch_size))))


def load_recipe(recipe: "str | Path | Recipe" = "default", **overrides: Any) -> Recipe:
    """A built-in recipe by name, or a YAML file. A file changes the recipe that its `base` names, or `default`."""
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if not isinstance(recipe, Recipe):
        recipe = _read_recipe(recipe)
    changed = _validated(asdict(recipe) | _resolved(overrides, Path()))
    # A card must not credit a built-in recipe with settings that are not its own.
    if recipe.name in recipe_names() and changed.name == recipe.name and changed != recipe:
        return _validated(asdict(changed) | {"name": f"modified {recipe.name}"})
    return changed


def _read_recipe(recipe: str | Path) -> Recipe:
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
    name = path.name if path.stem in recipe_names() and path.parent != BUILT_IN else path.stem
    return _validated((asdict(_read_recipe(base)) if base else {}) | _resolved(settings, path.parent) | {"name": name})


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


def _validated(settings: dict[str, Any]) -> Recipe:
    try:
        return Recipe(**{str(name): value for name, value in settings.items()})
    except ValidationError as error:
        first = error.errors()[0]
    name = first["loc"][0]
    if name not in (known := [setting.name for setting in fields(Recipe)]):
        raise StanceMoEError(f"A recipe has no setting {name!r}. It has: {', '.join(known[1:])}.")
    if str(name).endswith("_template"):
        raise StanceMoEError(f"{name} must hold {{target}} and be quoted, as in 'I support {{target}}.'")
    raise StanceMoEError(f"The setting {name} is {first['input']!r}. {first['msg']}.")


def _resolved(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With what they imply, with word lists read and with paths expanded."""
    resolved = {key: value for name in IMPLIED if name in settings for key, value in IMPLIED[name].items()} | settings
    for name, built_in in (("cue_words", CUE_WORDS), ("contrast_words", CONTRAST_WORDS)):
        if settings.get(name) is not None:
            resolved[name] = _word_list(settings[name], built_in, folder)
    for name in {"encoder", "student_encoder"} & set(settings):
        resolved[name] = os.path.expanduser(str(settings[name]))  # noqa: PTH111 (a Path would put backslashes in a Hub name)
    return resolved


def _word_list(source: Any, built_in: dict[str, tuple[str, ...]], folder: Path) -> list[str]:
    """Words as a list, as built-in lists such as `english+arabic`, or as a file with one word or phrase a line."""
    if isinstance(source, list | tuple | set):
        return [str(word) for word in source]
    words: list[str] = []
    for part in str(source).split("+") if not (folder / str(source)).is_file() else [str(source)]:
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
