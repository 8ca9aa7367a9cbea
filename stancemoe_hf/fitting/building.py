"""From a recipe and the labels to an untrained model and its tokenizer."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel, set_seed

from ..data.labelled import LabelledData
from ..data.targets import named_side
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.question import Question
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.devices import process_state
from ..store.locating import find_config
from .entailment import find_head, start_at_zero_shot
from .hypotheses import label_hypotheses
from .recipe import Recipe

logger = logging.getLogger(__name__)

MODEL_SETTINGS = ("frozen_share", "min_trained_layers", "cue_words", "contrast_words", "experts", "contrast_as_printed")


class Plan(NamedTuple):
    """One way to train: by fine-tuning on one hypothesis, or few-shot, by a probe on several."""

    recipe: Recipe
    tokenizer: StanceMoETokenizer


def plans(recipe: Recipe, data: LabelledData, target: str | None) -> tuple[Plan, Plan | None]:
    """The plan to follow, and the few-shot one if the labels take sides and the encoder can weigh them.

    Few labels are enough to correct a zero-shot model, but not to fine-tune its encoder.
    """
    fine_tuning = Plan(recipe, make_tokenizer(recipe, data, target))
    question, hypotheses = fine_tuning.tokenizer.question, label_hypotheses(data.labels, recipe).values()
    open_ended = ["{target}" in hypothesis for hypothesis in hypotheses]
    answerable = all(open_ended) if question.needs_target else question.target or not any(open_ended)
    if len(asked := tuple(dict.fromkeys(hypotheses))) < 2 or not answerable or not find_head(recipe.encoder):
        return fine_tuning, None
    frozen = replace(recipe, frozen_share=1.0, min_trained_layers=0)
    few_shot = Plan(frozen, tokenizer_for(recipe, replace(question, hypotheses=asked)))
    return few_shot if len(data.posts) < recipe.fine_tune_from else fine_tuning, few_shot


def make_tokenizer(recipe: Recipe, data: LabelledData, target: str | None) -> StanceMoETokenizer:
    find_config(recipe.encoder, "encoder")
    needs_target, template = data.posts.targets is not None, recipe.target_template
    if recipe.guess_target and not (target or needs_target):
        if target := named_side(data.labels):
            logger.info("The target is %r, which a label names. --target names another.", target)
            template = next(iter(label_hypotheses(data.labels, recipe).values()), template)  # it names any rival too
        else:
            logger.warning(
                "No target is given, so the model must learn from the labels alone what the stance is about. "
                'That costs many points of F1: name it, as in --target "the new bridge".'
            )
    return tokenizer_for(recipe, Question((template,), target and target.strip(), needs_target))


def tokenizer_for(recipe: Recipe, question: Question) -> StanceMoETokenizer:
    stock = AutoTokenizer.from_pretrained(recipe.encoder)
    if recipe.max_length > (limit := min(stock.model_max_length, _positions(skeleton(recipe.encoder)))):
        raise StanceMoEError(f"{recipe.encoder} reads at most {limit} tokens. Use --max-length {limit} or less.")
    # Each pass holds one hypothesis, so the others take no room from the post.
    others = " ".join(question.hypotheses[1:]).replace("{target}", question.target or "")
    return StanceMoETokenizer.wrap(
        stock,
        min(limit, recipe.max_length + len(stock.tokenize(others))),
        target=question.target,
        needs_target=question.needs_target,
        target_template=question.hypotheses if others else question.hypotheses[0],
        keep_end=recipe.keep_end,
    )


def build_model(
    recipe: Recipe, labels: Sequence[str], tokenizer: StanceMoETokenizer, hypotheses: Mapping[str, str] | None = None
) -> StanceMoEForSequenceClassification:
    """With `hypotheses` by label, or with several in the tokenizer, the model starts as a zero-shot classifier."""
    asked = tokenizer.question.hypotheses
    if hypotheses is None:
        hypotheses = label_hypotheses(labels, recipe) if len(asked) > 1 else {}
    pretrained = find_head(recipe.encoder) if hypotheses else None
    set_seed(recipe.seed)
    model = StanceMoEForSequenceClassification.from_encoder(
        recipe.encoder,
        labels,
        tokenizer=tokenizer,
        entailment_activation=pretrained and pretrained.activation,
        **{name: getattr(recipe, name) for name in MODEL_SETTINGS},
    )
    if model.entailment is not None:
        own = [asked.index(hypotheses[label]) if label in hypotheses else None for label in labels]
        start_at_zero_shot(model.entailment, recipe, own)
    return model.to(process_state().device)


def skeleton(encoder: str) -> PreTrainedModel:
    """The encoder without its weights."""
    with torch.device("meta"):
        return AutoModel.from_config(AutoConfig.from_pretrained(encoder))


def _positions(encoder: PreTrainedModel) -> int:
    # RoBERTa and its kin start counting positions after the padding token's id.
    reserved = getattr(getattr(encoder, "embeddings", None), "padding_idx", -1) + 1
    return getattr(encoder.config, "max_position_embeddings", 1 << 30) - reserved
