"""Measuring a trained student against its teacher, and saving it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..data import Posts
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.files import remove, write_json
from ..scoring.cascade import choose_threshold, is_unsure
from ..scoring.scorer import Scorer
from ..scoring.torch_model import run_model, tokenizer_of
from ..stats.metrics import calibration_error, macro_f1
from ..store.compact_record import CompactRecord
from ..store.folder import save_single
from ..store.run_record import FoldResult, RunRecord, Scored
from .teacher import DistillationData, teacher_probabilities

MEASURED = "distillation.json"  # in run/, where it is written last
TEACHER_SCORES = "teacher"  # in run/, until then


def save_student(
    student: StanceMoEForSequenceClassification,
    result: FoldResult,
    teacher: Scorer,
    original: RunRecord | None,
    data: DistillationData,
    recipe: str,
    output: Path,
) -> None:
    """Calibrate the student if there are labels, choose when it asks its teacher, and write its folder."""
    folder, test, rows = output / "run", data.labelled.test, data.held_out_rows

    def logits(posts: Posts) -> NDArray:
        return run_model(student, tokenizer_of(student)(posts.texts, posts.targets))[0]

    held_out = logits(data.held_out)
    result.validation_logits, result.test_logits = held_out[: len(rows)], logits(test) if test else None
    if result.diverged or not np.isfinite(held_out).all():
        raise StanceMoEError("The student diverged. Try another --encoder or --seed, with a new --output.")
    record = original and CompactRecord(data.labelled, rows, result, original.out_of_fold.logits)
    temperature = record.temperature if record else 1.0

    ours, theirs = (
        softmax(held_out / temperature, 1),
        teacher_probabilities(teacher, data.held_out_unlabelled, folder / TEACHER_SCORES),
    )
    if original:
        theirs = np.concatenate([original.out_of_fold.probabilities[rows], theirs])
    threshold = choose_threshold(ours, theirs)
    cascade = {"teacher": teacher.identity, "threshold": threshold, "asked": is_unsure(ours, threshold).mean().item()}
    measured = {"basis": "held-out posts", "rows": len(ours), "agreement": _agreement(ours, theirs), "cascade": cascade}
    summary: dict[str, Any] = {}
    if test and result.test_logits is not None:
        scored = Scored(test, data.labelled.ids(test), result.test_logits / temperature)
        if original and original.test and original.test.posts is test:
            theirs = original.test.probabilities
        else:
            theirs = teacher_probabilities(teacher, test, folder / TEACHER_SCORES)
        measured |= {"basis": "test posts", "rows": len(test), "agreement": _agreement(scored.probabilities, theirs)}
        measured |= _against_labels(scored.gold, scored.probabilities, theirs, threshold)
        summary["test"] = {name: x for name, x in scored.metrics(teacher.labels).items() if name != "by_target"}
    elif record:
        measured |= _against_labels(record.held_out.gold, ours[: len(rows)], theirs[: len(rows)], threshold)
    measured["calibrated"] = record is not None

    columns = (data.labelled.posts or data.unlabelled).columns
    summary |= {"columns": columns.for_config(), "cascade": cascade}
    summary |= {"recipe": recipe, "rows": len(data.taught), "calibrated": measured["calibrated"]}
    student.config.training_summary = summary | {"score_notes": describe(measured)}
    student.config.logit_temperature = temperature
    save_single(student, output)
    if record:
        record.save_scores(folder, compact=measured)
    write_json(folder / MEASURED, measured)
    remove(folder / TEACHER_SCORES)


def describe(measured: dict[str, Any]) -> list[str]:
    """The result of `compact` in sentences."""
    lines = [
        f"It was distilled from a larger model, and gives the same label for {measured['agreement']:.1%} of "
        f"{measured['rows']:,} {measured['basis']} that it never saw."
    ]
    if "student_f1" in measured:
        lines.append(
            f"Macro F1 on {measured['labelled_rows']:,} labelled {measured['basis']}: the teacher "
            f"{measured['teacher_f1']:.1%}, this model {measured['student_f1']:.1%}, and their cascade "
            f"{measured['cascade_f1']:.1%}."
        )
    lines.append(f"In a cascade (--ask), the teacher answers about {measured['cascade']['asked']:.0%} of the posts.")
    if not measured["calibrated"]:
        lines.append("It saw no labelled posts, so its scores are not calibrated.")
    return lines


def _agreement(ours: NDArray, theirs: NDArray) -> float:
    return (ours.argmax(1) == theirs.argmax(1)).mean().item()


def _against_labels(gold: NDArray, ours: NDArray, theirs: NDArray, threshold: float) -> dict[str, float]:
    both = np.where(is_unsure(ours, threshold)[:, None], theirs, ours)
    f1 = {f"{name}_f1": macro_f1(gold, x) for name, x in (("teacher", theirs), ("student", ours), ("cascade", both))}
    return f1 | {"labelled_rows": len(gold), "cascade_calibration_error": calibration_error(gold, both)}
