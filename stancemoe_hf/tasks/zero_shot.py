"""A model from a question alone, with no labelled posts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.posts import is_blank, tidy
from ..data.spelling import spelling_key
from ..data.targets import named_side
from ..fitting.building import build_model, tokenizer_for
from ..fitting.entailment import find_head
from ..fitting.hypotheses import label_hypotheses
from ..fitting.recipe import Recipe, load_recipe
from ..fitting.workspace import LITTER
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.question import Question
from ..runtime.files import UNFINISHED, remove
from ..runtime.overwriting import is_as_written, remember
from ..store.folder import save_single
from ..store.locating import find_config

logger = logging.getLogger(__name__)

USUAL_LABELS = ("favor", "against", "neutral")


def zero_shot(
    output: str | Path,
    *,
    target: str | None = None,
    labels: str | Sequence[str] | None = None,
    claims: Mapping[str, str] | None = None,
    recipe: str | Path | Recipe = "default",
    **settings: Any,
) -> Path:
    """Write an untrained model into the folder `output`, and return its path.

    Args:
        target: what the stance is about. Without one, the model reads each post's own.
        labels: favor, against and neutral by default. Those, and labels such as Pro-Ferry, give their own hypotheses.
        claims: a hypothesis by label, such as {"angry": "The author is angry."}. It may hold `{target}`. One label may
            have none, and goes to the posts for which no other holds.
        settings: any setting of a recipe, such as `encoder` or `neutral_threshold`, to override it.
    """
    output, recipe = Path(output).expanduser(), load_recipe(recipe, **settings)
    if target is not None and is_blank(target):
        raise StanceMoEError("--target is blank. Say what the stance is about, or leave it out.")
    names, hypotheses = _hypotheses(labels, claims or {}, recipe)
    asked = tuple(hypotheses.values())
    open_ended = any("{target}" in hypothesis for hypothesis in asked)
    if target and not open_ended:
        raise StanceMoEError("No claim holds {target}, so --target would not be read. Leave it out, or add {target}.")
    question = Question(asked, tidy(target) if target else None, needs_target=open_ended and not target)
    if not open_ended:
        question = replace(question, target=named_side(names))
    _refuse_other_contents(output)
    find_config(recipe.encoder, "encoder")
    if not find_head(recipe.encoder):
        raise StanceMoEError(
            f"{recipe.encoder} has no entailment head that can be used, so it cannot judge without labels. "
            "Use the default recipe, or a DeBERTa, BERT or RoBERTa encoder that was trained on entailment."
        )
    tokenizer = tokenizer_for(recipe, question)
    tokenizer("", "x" if question.needs_target else None)  # refuses hypotheses that leave no room for a post
    untrained = replace(recipe, experts=[], cue_words=[], contrast_words=[], frozen_share=0.0)
    model = build_model(untrained, names, tokenizer, hypotheses)
    model.config.training_summary = {"zero_shot": True}
    _save(model, output)
    for label in names:
        sentence = hypotheses.get(label, "(when no hypothesis holds)")
        logger.info("%s: %s", label, sentence.replace("{target}", question.target or "{target}"))
    return output


def _hypotheses(
    labels: str | Sequence[str] | None, claims: Mapping[str, str], recipe: Recipe
) -> tuple[list[str], dict[str, str]]:
    """The labels, and the hypothesis of each but a neutral one."""
    claims = {tidy(label): tidy(sentence) for label, sentence in claims.items()}
    if labels is None:
        labels = (
            USUAL_LABELS
            if set(map(spelling_key, claims)) <= set(USUAL_LABELS)
            else [*claims, *["neutral"] * ("neutral" not in map(spelling_key, claims))]
        )
    names = [tidy(str(label)) for label in (labels.split(",") if isinstance(labels, str) else labels)]
    if len(names) < 2 or not all(names) or len({name.casefold() for name in names}) < len(names):
        raise StanceMoEError(f"--labels must be two or more different names, with commas between; got {names}.")
    spelled = {spelling_key(name): name for name in names}
    claims = {spelled.get(spelling_key(label), label): sentence for label, sentence in claims.items()}
    if unknown := [label for label in claims if label not in names]:
        raise StanceMoEError(f"There is a claim for {unknown[0]!r}, which is not among --labels: {', '.join(names)}.")
    hypotheses = label_hypotheses(names, recipe) | claims
    if not all(hypotheses.values()) or len(set(hypotheses.values())) < len(hypotheses):
        raise StanceMoEError("Each label needs a sentence of its own. Give it with --claim LABEL=SENTENCE.")
    if len(silent := [name for name in names if name not in hypotheses]) > 1:
        raise StanceMoEError(
            f"The meaning of {' and '.join(map(repr, silent))} is not known. Give all but one of them a sentence, as "
            f'in --claim "{silent[0]}=The author wants a bridge."'
        )
    return names, hypotheses


def _save(model: StanceMoEForSequenceClassification, output: Path) -> None:
    """The folder itself stays, since it may be the working one. Its config comes last, and shows that it is whole."""
    remove(scratch := output / UNFINISHED)
    save_single(model, scratch)
    for old in _files(output):
        old.unlink()
    for file in sorted(scratch.iterdir(), key=lambda file: file.name == "config.json"):
        remember(file.replace(output / file.name))
    remove(scratch)


def _files(folder: Path) -> list[Path]:
    return [
        path
        for path in folder.rglob("*")
        if path.is_file() and not {path.name, path.parent.name} & {*LITTER, UNFINISHED}
    ]


def _refuse_other_contents(output: Path) -> None:
    """Only an earlier zero-shot model, just as we wrote it, is replaced."""
    ours = (output / "config.json").exists() and all(map(is_as_written, _files(output)))
    if output.is_file() or (_files(output) and not ours):
        raise StanceMoEError(f"{output} already holds something else. Choose a new or empty folder for --output.")
