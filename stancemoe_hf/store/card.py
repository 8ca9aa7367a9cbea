"""The model card, made from the config alone so that every way of saving or pushing a model writes the same one."""

import re
from typing import TYPE_CHECKING, Any

from huggingface_hub import EvalResult, ModelCardData

from ..model.integrity import NEEDS
from ..model.question import Question

if TYPE_CHECKING:
    from ..model.configuration_stancemoe import StanceMoEConfig

MODEL_NAME = "path/to/this-model"  # becomes the repo's name on upload
SCORES = {"accuracy": "Accuracy", "precision": "Macro precision", "recall": "Macro recall", "f1": "Macro F1"}
SPLITS = {"test": "Test", "out_of_fold": "Out of fold"}

# What the cards of our recipes' encoders state: the licence, and any training data with non-commercial terms.
ENCODER_TERMS = {
    "MoritzLaurer/deberta-v3-large-zeroshot-v2.0": ("mit", "ANLI and other sets"),
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0": ("mit", "ANLI and other sets"),
    "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33": ("mit", "ANLI"),
    "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli": ("mit", "XNLI"),
    "google-bert/bert-base-uncased": ("apache-2.0", None),
    "sentence-transformers/all-MiniLM-L6-v2": ("apache-2.0", "MS MARCO"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": ("apache-2.0", None),
}
LEARNED = """\
It learned from one labelled sample, with that sample's topics, period, language and labelling choices. Check it on
  labelled posts of your own before you trust it elsewhere."""
UNTRAINED = """\
It has seen no labelled post, and the wording of the hypotheses moves its answers. Check it on labelled posts of your
  own before you trust it."""

TEMPLATE = """\
---
{metadata}
---

# StanceMoE stance classifier

{task}

{shape}

StanceMoE puts six gated experts on an encoder (Al Shafi, Islam, Hossain and Hasan,
[arXiv 2604.00878](https://arxiv.org/abs/2604.00878)). This model was made with stancemoe_hf, an independent
implementation.

## Use

```python
from transformers import pipeline

classify = pipeline("text-classification", model="{name}", trust_remote_code=True)
classify({example})
```

It needs `{needs}` and torch. After `import stancemoe_hf`, `trust_remote_code` is not needed. A post longer
than {length} tokens is shortened; the target never is. For many posts, sort them by length and pass `batch_size=32`.
The fastest call does that and more:

```sh
stancemoe predict {name} posts.csv --output labelled.csv
```

## Scores

{scores}

## Intended use and limits

Stance is sensitive. This model is for studying collections of text. Do not use it to judge, profile, rank or act
against individuals: any single label may be wrong, and a post is not a person's belief.

- {basis}
- Sarcasm, quotation and posts that only mention a side are common sources of error.
- Counting its labels gives biased shares. `stancemoe shares` corrects them.
- The biases of the encoder carry over.
{notes}
## Licence

{terms}
"""


def model_card(config: "StanceMoEConfig", max_length: int | None = None) -> str:
    summary, question = config.training_summary, Question(**config.question or {})
    unlabelled = summary.get("zero_shot") or summary.get("calibrated") is False  # the second is such a model's student
    return TEMPLATE.format(
        metadata=_metadata(config),
        task=_task(config.labels, question),
        shape=_shape(config, question),
        name=MODEL_NAME,
        example='{"text": "A post.", "text_pair": "its target"}' if question.needs_target else '"A post."',
        needs=NEEDS,
        length=max_length or "the training length in",
        scores=_scores(summary),
        basis=UNTRAINED if unlabelled else LEARNED,
        notes="".join(f"- {note}\n" for note in summary.get("notes", [])),
        terms=_terms(config),
    )


def _task(labels: list[str], question: Question) -> str:
    task = f"Labels a post as one of: {', '.join(map(escape, labels))}."
    if question.needs_target:
        return f"{task} Each post comes with its target."
    return f"{task} The target is {escape(question.target)}." if question.target else task


def _shape(config: "StanceMoEConfig", question: Question) -> str:
    summary = config.training_summary
    encoder = escape(config.encoder_name) if config.encoder_name else f"a {config.text_config.model_type} encoder"
    if config.encoder_name:
        encoder += f" (revision {escape(config.encoder_revision or 'not recorded')})"
    folds = sum(weight > 0 for weight in getattr(config, "fold_weights", []))
    shape = f"An ensemble of {folds} folds on {encoder}." if folds else f"One model on {encoder}."
    if summary.get("zero_shot"):
        shape += " It is untrained (zero-shot): it has no experts, and answers with the encoder's own entailment head."
    elif "rows" in summary:
        shape += f" It was trained on {summary['rows']:,} posts with the {escape(summary['recipe'])} recipe."
    if not config.entailment_activation:
        return shape
    sentences = (hypothesis.replace("{target}", question.target or "{target}") for hypothesis in question.hypotheses)
    return "\n".join(
        [f"{shape} It reads each post beside these hypotheses:", "", *(f"- {escape(x)}" for x in sentences)]
    )


def _licence(config: "StanceMoEConfig") -> str | None:
    return config.encoder_license or ENCODER_TERMS.get(config.encoder_name or "", (None, None))[0]


def _terms(config: "StanceMoEConfig") -> str:
    if licence := _licence(config):
        terms = f"The weights derive from the encoder, whose card gives its licence as {escape(licence)}."
    else:
        terms = "The weights derive from the encoder, whose licence is unknown here. Look it up before you share them."
    if data := ENCODER_TERMS.get(config.encoder_name or "", (None, None))[1]:
        terms += (
            f" The encoder's training data include {data}, with non-commercial terms."
            " Opinions differ on whether such terms bind a model."
        )
    else:
        terms += " The encoder's training data may have terms of their own."
    if not config.training_summary.get("zero_shot"):
        terms += " The posts that it was trained on may add terms that only their owner knows."
    return f"{terms} The code in this folder is under the MIT licence."


def escape(text: str) -> str:
    """Keep users' text from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&#~$!:@])", r"\\\1", " ".join(text.split()))


def _metadata(config: "StanceMoEConfig") -> str:
    summary = config.training_summary
    results = [
        EvalResult(
            task_type="text-classification",
            dataset_type=summary.get("dataset_id", "private"),
            dataset_name=summary.get("dataset", "The trainer's own data"),
            dataset_split=split,
            metric_type=metric,
            metric_name=name,
            metric_value=round(summary[split][metric], 4),
        )
        for split in SPLITS
        if split in summary
        for metric, name in SCORES.items()
    ]
    return ModelCardData(
        library_name="transformers",
        pipeline_tag="text-classification",
        license=_licence(config) or "unknown",
        base_model=config.encoder_name,
        tags=["stance-detection", "stancemoe"],
        model_name="StanceMoE",
        eval_results=results or None,
    ).to_yaml()


def _scores(summary: dict[str, Any]) -> str:
    splits = {name: summary[split] for split, name in SPLITS.items() if split in summary}
    if summary.get("zero_shot"):
        return "None. Its scores are not calibrated: 0.9 does not mean right nine times in ten."
    if not splits:
        return "\n".join(summary.get("score_notes", ["None were recorded. Measure them with `stancemoe evaluate`."]))
    lines = [f"| Rows | Posts | {' | '.join(SCORES.values())} | 95% interval of F1 |", "|---" * 7 + "|"]
    for name, scores in splits.items():
        figures = " | ".join(f"{scores[metric]:.1%}" for metric in SCORES)
        low, high = scores["intervals"]["f1"]
        lines.append(f"| {name} | {scores['rows']:,} | {figures} | {low:.1%} to {high:.1%} |")
    name, scores = next(iter(splits.items()))
    lines += ["", f"| Label ({name.lower()}) | Posts | Precision | Recall | F1 |", "|---" * 5 + "|"]
    for label, row in scores["per_class"].items():
        figures = " | ".join(f"{row[metric]:.1%}" for metric in ("precision", "recall", "f1"))
        lines.append(f"| {escape(label)} | {row['support']:,} | {figures} |")
    return "\n".join([*lines, "", *summary.get("score_notes", [])]).rstrip()
