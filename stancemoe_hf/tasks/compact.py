"""Distils an ensemble into one small model."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..data import USUAL_COLUMNS, Columns, Posts, Source
from ..data.splits import post_keys
from ..fitting.features import Features
from ..fitting.folds import build_model
from ..fitting.preflight import make_tokenizer, report_language
from ..fitting.recipe import Recipe, load_recipe
from ..fitting.teacher import Lessons, plan_lessons, teachers_answers
from ..fitting.trainer import fit
from ..fitting.workspace import claim, digest, run_settings
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.devices import has_fast_bf16, on_main
from ..runtime.files import read_json, remove
from ..runtime.progress import progress_bar
from ..scoring.export import export
from ..scoring.onnx_graph import read_check
from ..scoring.predictor import Predictor
from ..stats.metrics import macro_f1
from ..store.folder import save_single
from ..store.run_record import RunRecord
from .train import training_summary

logger = logging.getLogger(__name__)

# How the student reads a post and its target is the teacher's choice.
INHERITED = ("max_length", "keep_end", "target_template", "guess_target", "cue_words", "contrast_words")
CHECKED_POSTS = 1000


def compact(
    model: str | Path,
    output: str | Path,
    *,
    unlabelled: Source | None = None,
    test: Source | None = None,
    columns: Columns = USUAL_COLUMNS,
    **settings: Any,
) -> dict[str, Any]:
    """Train one small model to answer as the ensemble in `model` does, and save it in `output`.

    Returns its agreement with the ensemble, both F1s if there are test rows, and the check of its ONNX graph.
    Without `test`, the ensemble's own test rows serve. `settings` override the `compact` recipe.
    """
    output, record = Path(output).expanduser(), RunRecord.load(model)
    if record.settings["command"] != "train":
        raise StanceMoEError(f"{model} is not an ensemble. Give the folder that `stancemoe train` wrote.")
    theirs = record.settings["recipe"]
    inherited = {name: theirs[name] for name in INHERITED} | {"encoder": theirs["student_encoder"]}
    recipe = load_recipe(load_recipe("compact", **inherited), **settings)
    lessons = plan_lessons(record, unlabelled, test, columns, recipe.seed)
    tokenizer = make_tokenizer(recipe, record.data, record.settings["target"])
    report_language(record.data.posts, tokenizer, recipe)
    teacher = Predictor(model)
    sources = digest([teacher.model.config.checksums, post_keys(lessons.unlabelled) if lessons.unlabelled else None])
    with claim(output, run_settings("compact", recipe, lessons.judged, teacher_hash=sources), lessons.judged) as folder:
        if not on_main((folder / "metrics.json").exists):
            student = build_model(recipe, record.data.labels, tokenizer)
            posts, answers = on_main(lambda: teachers_answers(teacher, record, lessons, folder))
            features = Features(student, posts, folder, has_fast_bf16(student.device))
            rows = features.dataset(np.arange(len(posts)), answers)
            with progress_bar("Student", total=1) as bar:
                result = fit(
                    student, recipe, rows, None, features.collate, lambda x: bar.update(x - bar.n), recipe.seed
                )
            on_main(lambda: _finish(student, result, teacher, record, lessons, recipe, output))
        return on_main(lambda: read_json(folder / "metrics.json")["compact"] | {"onnx": _graph(output, lessons)})


def _finish(
    student: Any, result: Any, teacher: Predictor, original: RunRecord, lessons: Lessons, recipe: Recipe, output: Path
) -> None:
    folder, judged = output / "run", lessons.judged

    def logits(posts: Posts) -> NDArray:
        return Features(student, posts, folder).logits(student)

    result.validation_logits = logits(judged.posts)
    result.test_logits = None if judged.test is None else logits(judged.test)
    if result.diverged:
        raise StanceMoEError("The student diverged. Try another --encoder or --seed, with a new --output.")
    record = RunRecord(judged, [result])
    measured: dict[str, Any] = {}
    if judged.test is not None:
        if original.test and post_keys(original.test.posts) == post_keys(judged.test):
            theirs = original.test.logits
        else:
            theirs = teacher(judged.test.texts, judged.test.targets).logits
        measured = {"teacher_f1": macro_f1(judged.ids(judged.test), theirs), "student_f1": record.metrics["test"]["f1"]}
        ours, basis = result.test_logits, "test posts"
    else:
        posts = lessons.unseen or judged.posts
        theirs, ours = teacher(posts.texts, posts.targets).logits, logits(posts)
        basis = "unlabelled posts" if lessons.unseen else "of the ensemble's training posts"
    measured |= {"agreement": (theirs.argmax(1) == ours.argmax(1)).mean().item(), "rows": len(ours), "basis": basis}

    summary = training_summary(record, recipe) | {"rows": len(lessons.labelled) + len(lessons.unlabelled or [])}
    del summary["out_of_fold"]  # the teacher saw those rows, so they would flatter the student
    student.config.training_summary = summary | {"score_notes": describe(measured)}
    student.config.logit_temperature = record.temperature
    save_single(student, output)
    result.save(folder / "fold-0.json")
    record.save_scores(folder, compact=measured)
    remove(folder / "teacher")


def _graph(output: Path, lessons: Lessons) -> dict[str, Any] | None:
    """The check of the folder's int8 graph. A finished student that lacks one gets it when the command is repeated."""
    if check := read_check(str(output)):
        return check
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        logger.info("For a faster int8 graph, install the onnx extra and run this again.")
        return None
    logger.info("Exporting and checking the int8 graph.")
    # On a few dozen rows, one changed label would fail a good graph. So posts that were taught make up the number.
    parts = list(filter(None, (lessons.unseen, lessons.judged.posts, lessons.unlabelled, lessons.labelled)))
    texts = [text for part in parts for text in part.texts][:CHECKED_POSTS]
    targets = [target for part in parts for target in part.targets or []][:CHECKED_POSTS]
    # Exported, the other kind of attention searches every score for NaN.
    student = StanceMoEForSequenceClassification.from_pretrained(output, attn_implementation="eager")
    try:
        return export(student, output, texts, targets or None)
    except torch.onnx.OnnxExporterError:
        logger.warning("This encoder cannot be exported to ONNX, so the model runs in torch.")
        return None


def describe(measured: dict[str, Any]) -> list[str]:
    """The result of `compact` in sentences."""
    lines = [
        f"It was distilled from an ensemble, and gives the same label for {measured['agreement']:.1%} of "
        f"{measured['rows']:,} {measured['basis']} that it never saw."
    ]
    if "student_f1" in measured:
        lines.append(
            f"Test macro F1: the ensemble {measured['teacher_f1']:.1%}, this model {measured['student_f1']:.1%}."
        )
    if check := measured.get("onnx"):
        verdict = "passed its check and is used on CPUs" if check["passed"] else "failed its check and is not used"
        lines.append(
            f"The int8 graph {verdict}: {check['close_calls']:.1%} of {check['rows']:,} posts are close calls that are "
            f"scored again, and {check['agreement']:.1%} then keep their label."
        )
    return lines
