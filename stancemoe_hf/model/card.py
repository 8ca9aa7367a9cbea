"""The model card, made from the config alone so that every way of saving or pushing a model writes the same one."""

import re
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

MODEL_NAME = "path/to/this-model"  # becomes the repo's name on upload
SCORES = {"accuracy": "Accuracy", "precision": "Macro precision", "recall": "Macro recall", "f1": "Macro F1"}
SPLITS = {"test": "Test", "out_of_fold": "Out of fold"}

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

After `import stancemoe_hf`, `trust_remote_code` is not needed. A post longer than {length} tokens is shortened; the
target never is. For many posts, sort them by length and pass `batch_size=32`. The fastest call does that and more:

```sh
stancemoe predict {name} posts.csv --output labelled.csv
```

## Scores

{scores}

## Intended use and limits

Stance is sensitive. This model is for studying collections of text. Do not use it to judge, profile, rank or act
against individuals: any single label may be wrong, and a post is not a person's belief.

- It learned from one labelled sample, with that sample's topics, period, language and labelling choices. Check it on
  labelled posts of your own before you trust it elsewhere.
- Sarcasm, quotation and posts that only mention a side are common sources of error.
- Counting its labels gives biased shares. `stancemoe shares` corrects them.
- The licence and the biases of the encoder carry over.
{notes}"""


def model_card(config: Any, tokenizer: Any = None, tags: list[str] | None = None) -> str:
    summary = config.training_summary
    settings = tokenizer.init_kwargs if tokenizer else {}
    needs_target, fixed = settings.get("needs_target"), settings.get("fixed_target")
    target = "Each post comes with its target." if needs_target else f"The target is {escape(fixed)}." if fixed else ""
    encoder = escape(config.encoder_name) if config.encoder_name else f"a {config.text_config.model_type} encoder"
    folds = sum(weight > 0 for weight in getattr(config, "fold_weights", []))
    shape = f"An ensemble of {folds} folds on {encoder}." if folds else f"One model on {encoder}."
    if "rows" in summary:
        shape += f" It was trained on {summary['rows']:,} posts with the {escape(summary['recipe'])} recipe."
    return TEMPLATE.format(
        metadata=_metadata(config, tags or []),
        task=f"Labels a post as one of: {', '.join(map(escape, config.labels))}. {target}".strip(),
        shape=shape,
        name=MODEL_NAME,
        example='{"text": "A post.", "text_pair": "its target"}' if needs_target else '"A post."',
        length=tokenizer.model_max_length if tokenizer else "the training length in",
        scores=_scores(summary),
        notes="".join(f"- {note}\n" for note in summary.get("notes", [])),
    )


def escape(text: str) -> str:
    """Keep users' text from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&#~$!:@])", r"\\\1", " ".join(text.split()))


def _metadata(config: Any, tags: list[str]) -> str:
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
        base_model=config.encoder_name,
        tags=["stance-detection", "stancemoe", *tags],
        model_name="StanceMoE",
        eval_results=results or None,
    ).to_yaml()


def _scores(summary: dict[str, Any]) -> str:
    splits = {name: summary[split] for split, name in SPLITS.items() if split in summary}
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
