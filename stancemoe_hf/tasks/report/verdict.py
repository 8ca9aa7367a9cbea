"""What a reader asks first about a model, each answered where its record can, and what to do next."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ...stats.chance import beats_chance
from ...stats.significance import gain
from ...store.run_record import TF_IDF, ZERO_SHOT, RunRecord

WORTHWHILE_GAIN = 0.01  # of macro-F1, from twice the labels
AS_GOOD = 0.05  # the most by which a model's agreement with coders may lie below their own
WIDE_INTERVAL = 0.1  # of macro-F1; a flat curve that is measured this roughly shows nothing

Answer = Literal["Yes", "No", "Cannot tell"]


class Finding(NamedTuple):
    question: str
    answer: Answer
    evidence: str


class Verdict(NamedTuple):
    findings: dict[str, Finding]
    next_step: str


def verdict(record: RunRecord) -> Verdict:
    findings = {name: _against_baseline(record, name, scores) for name, scores in record.baselines.items()}
    if "difference" in (coders := record.metrics["out_of_fold"].get("coders", {})):
        findings["coders"] = _against_coders(coders)
    if len(record.learning_curve) > 1:
        findings["labels"] = _more_labels(record)
    return Verdict(findings, _next_step(record, {key: finding.answer for key, finding in findings.items()}))


def _against_baseline(record: RunRecord, name: str, theirs: dict[str, Any]) -> Finding:
    scored, rows = record.out_of_fold, record.rows_of(name)
    both, groups = (record.answers[None, rows], np.array(theirs["predicted"])[None, rows]), scored.posts.groups
    difference = gain(scored.gold[rows], *both, len(record.data.labels), groups and [groups[row] for row in rows])
    ours, low, high = record.f1_beside(name), difference["low"], difference["high"]
    return Finding(
        f"Better than {name}?",
        "Yes" if low > 0 else "No" if high < 0 else "Cannot tell",
        f"On {len(rows):,} posts, out of fold, macro-F1 is {_points(ours)} against {_points(theirs['f1'])}; "
        f"{_difference(low, high)}.",
    )


def _against_coders(figures: dict[str, Any]) -> Finding:
    low, high = figures["difference_interval"]
    return Finding(
        "As good as the coders?",
        "No" if high < 0 else "Yes" if low > -AS_GOOD else "Cannot tell",
        f"The model agrees with a coder on {figures['model_agreement']:.1%} of the posts, and two coders agree on "
        f"{figures['coder_agreement']:.1%}; {_difference(low, high)}.",
    )


def _more_labels(record: RunRecord) -> Finding:
    *earlier, last = sorted(record.learning_curve, key=lambda point: point["labels"])
    half = min(earlier, key=lambda point: abs(point["labels"] - last["labels"] / 2))
    low, high = record.metrics["out_of_fold"]["intervals"]["f1"]
    flat: Answer = "Cannot tell" if high - low > WIDE_INTERVAL else "No"
    return Finding(
        "Is the score still rising with more labels?",
        "Yes" if last["f1"] - half["f1"] >= WORTHWHILE_GAIN else flat,
        f"From {half['labels']:,.0f} to {last['labels']:,.0f} labels, the learning curve goes from "
        f"{_points(half['f1'])} to {_points(last['f1'])}.",
    )


def _next_step(record: RunRecord, answers: dict[str, Answer]) -> str:
    label_more = "draw a sheet with `stancemoe sample`, code it, and train on both files"
    estimate = "run `stancemoe predict` on your corpus, and correct its shares with `stancemoe shares --checked`"
    if record.kept[0] in record.faults:
        return f"Do not use this model: it has not learned. Check the labels and `--target`, then {label_more}."
    if not beats_chance(np.array(record.metrics["out_of_fold"]["confusion"])):
        return f"These posts do not show that the model does better than guessing. Check `--target`, then {label_more}."
    if answers.get(ZERO_SHOT) == "No":
        return "Use `stancemoe zero-shot` for now. Training did harm, so review the suspect labels and train again."
    if answers.get(TF_IDF) == "No":
        return (
            "Counting words does better, so the encoder may not suit these posts. Check `--target`, and for posts "
            "that are not in English use `--recipe multilingual`."
        )
    if answers.get("labels", "No") != "No" and answers.get("coders") != "Yes":
        return f"For a better model and a surer score, {label_more}. To use the model as it is, {estimate}."
    return f"Review the suspect labels. Then {estimate}."


def _difference(low: float, high: float) -> str:
    return f"the 95% interval of the difference is {100 * low:+z.1f} to {100 * high:+z.1f}"


def _points(score: float) -> str:
    return f"{100 * score:.1f}"
