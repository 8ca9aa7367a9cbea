"""The rows of the study."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..fitting.recipe import Recipe
from ..model.errors import StanceMoEError

REFERENCE = "stancemoe"
EXPERT_TITLES = {"attention": "Self-Attention", "cnn": "CNN", "cue": "Lexical-cue", "contrast": "Contrastive"}


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    family: Literal["classical", "network", "transformer"] = "transformer"
    head: str = "mixture"
    changes: dict[str, Any] = field(default_factory=dict)  # to the model's config
    ablation: bool = False
    in_paper: bool = True


def all_methods(recipe: Recipe) -> dict[str, Method]:
    """In the order of the paper's tables."""
    methods = [
        *(Method(title.lower(), title, "classical") for title in ("LR", "MNB", "SVM", "RF")),
        *(Method(title.lower(), title, "network") for title in ("BiLSTM", "TAN", "GCAE", "CrossNet")),
        Method("encoder", "Plain encoder", head="first-token"),
        Method("encoder-mean", "Plain encoder, mean", head="mean", in_paper=False),
        Method("stacked", "Stacked", head="stacked"),
        Method("fusion", "Fusion", head="fusion"),
    ]
    for expert in recipe.experts:
        if others := [other for other in recipe.experts if other != expert]:
            title = f"w/o {EXPERT_TITLES.get(expert, expert.title())}"
            methods.append(Method(f"without-{expert}", title, changes={"experts": others}, ablation=True))
    if "contrast" in recipe.experts and not recipe.contrast_as_printed:
        methods.append(
            Method("eq8-as-printed", "Eq. 8 as printed", changes={"contrast_as_printed": True}, ablation=True)
        )
    return {method.name: method for method in [*methods, Method(REFERENCE, "StanceMoE")]}


def choose_methods(recipe: Recipe, names: str | Sequence[str] | None, ablations: bool) -> list[Method]:
    """Those named, or all of Table 1. Ablations bring StanceMoE with them, as they mean nothing without it."""
    known = all_methods(recipe)
    if names is None:
        names = [name for name, method in known.items() if method.in_paper and not method.ablation]
    wanted = {name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)} - {""}
    if not wanted or wanted - set(known):
        problem = f"There is no method {min(wanted - set(known))!r}" if wanted else "No method is named"
        raise StanceMoEError(f"{problem}. Choose from {', '.join(known)}.")
    if ablations:
        wanted |= {name for name, method in known.items() if method.ablation}
    if any(known[name].ablation for name in wanted):
        wanted.add(REFERENCE)
    return [method for name, method in known.items() if name in wanted]
