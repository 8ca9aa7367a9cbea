"""Distils a large model into one small one."""

import logging
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data import USUAL_COLUMNS, Columns, Source
from ..data.splits import post_keys
from ..fitting import student as students
from ..fitting.building import build_model, tokenizer_for
from ..fitting.features import Features
from ..fitting.preflight import report_language
from ..fitting.recipe import Recipe, load_recipe, recipe_names
from ..fitting.teacher import DistillationData, soft_labels, split_for_student, student_question
from ..fitting.trainer import fit
from ..fitting.workspace import claim, digest, run_settings
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.devices import has_fast_bf16, on_main
from ..runtime.files import holds_json, read_json
from ..runtime.progress import progress_bar
from ..scoring.export import export
from ..scoring.onnx_graph import read_check
from ..scoring.pace import posts_a_second
from ..scoring.predictor import Predictor, scorer_for
from ..scoring.scorer import Scorer
from ..store.locating import read_config
from ..store.run_record import RunRecord, has_record

logger = logging.getLogger(__name__)

# How much of a post the student reads, and which words it marks, is the teacher's choice.
INHERITED = ("max_length", "keep_end", "cue_words", "contrast_words")
CHECKED_POSTS = 1000


def compact(
    model: str | Path | Scorer,
    output: str | Path,
    *,
    unlabelled: Source | None = None,
    test: Source | None = None,
    columns: Columns = USUAL_COLUMNS,
    **settings: Any,
) -> dict[str, Any]:
    """Train one small model to answer as `model` does, and save it in `output`.

    Returns its agreement with that teacher, the F1s of both and of their cascade if there are labelled rows, their
    speeds here, and the check of its ONNX graph. Without `test`, the teacher's own test rows serve. A teacher without
    a run record, such as a zero-shot model, needs `unlabelled`. `settings` override the `compact` recipe.
    """
    output, name = Path(output).expanduser(), model.name if isinstance(model, Scorer) else str(model)
    record = RunRecord.load(name) if name and has_record(name) else None
    if record and record.settings["command"] != "train":
        raise StanceMoEError(f"{name} is a compact model already. Give the folder of its ensemble.")
    teacher = scorer_for(model)
    recipe = _student_recipe(teacher, record, settings)
    data = split_for_student(teacher, record, unlabelled, test, columns, recipe.seed)
    taught = data.taught
    question = student_question(teacher.question, len(taught))
    if settings.get("target_template"):
        question = replace(question, hypotheses=(recipe.target_template,))
    tokenizer = tokenizer_for(recipe, question)
    report_language(taught, tokenizer, recipe)
    sources = digest([teacher.identity, post_keys(data.unlabelled)])
    recorded = data.labelled if record else replace(data.labelled, posts=data.held_out_unlabelled)
    with claim(output, run_settings("compact", recipe, recorded, teacher_hash=sources), recorded) as folder:
        if not on_main(lambda: holds_json(folder / students.MEASURED, "agreement")):
            student = build_model(recipe, teacher.labels, tokenizer)
            labels = on_main(lambda: soft_labels(teacher, record, data, folder / students.TEACHER_SCORES))
            features = Features(student, taught, folder, has_fast_bf16(student.device), shared=True)
            rows = features.dataset(np.arange(len(taught)), labels)
            with progress_bar("Student", total=1) as bar:
                result = fit(
                    student, recipe, rows, None, features.collate, lambda x: bar.update(x - bar.n), recipe.seed
                )
            on_main(lambda: students.save_student(student, result, teacher, record, data, recipe.name, output))
        measured = on_main(lambda: read_json(folder / students.MEASURED) | {"onnx": _graph(output, data)})
        return measured | {"posts_a_second": on_main(lambda: _speeds(output, teacher, data, measured))}


def describe(measured: dict[str, Any]) -> list[str]:
    """The result of `compact` in sentences."""
    speeds = measured["posts_a_second"]
    lines = [
        *students.describe(measured),
        f"Posts a second on this computer, roughly: the teacher {speeds['teacher']:,.1f}, this model "
        f"{speeds['student']:,.1f}, and their cascade {speeds['cascade']:,.1f}.",
    ]
    if check := measured["onnx"]:
        verdict = "passed its check and is used on CPUs" if check["passed"] else "failed its check and is not used"
        again = f", with {check['rescored']:.1%} of them scored again in float32" * bool(check["rescored"])
        lines.append(
            f"The int8 graph {verdict}: {check['agreement']:.1%} of {check['rows']:,} posts keep their label{again}."
        )
    return lines


def _student_recipe(teacher: Scorer, record: RunRecord | None, settings: dict[str, Any]) -> Recipe:
    if record:
        theirs = record.settings["recipe"]
    else:
        encoder = read_config(teacher.name).get("encoder_name") if teacher.name else None
        theirs = asdict(next((x for x in map(load_recipe, recipe_names()) if x.encoder == encoder), load_recipe()))
    inherited = {name: theirs[name] for name in INHERITED} | {"encoder": theirs["student_encoder"]}
    return load_recipe(replace(load_recipe("compact", **inherited), name="compact"), **settings)


def _graph(output: Path, data: DistillationData) -> dict[str, Any] | None:
    """The check of the folder's int8 graph. A finished student that lacks one gets it when the command is repeated."""
    if check := read_check(str(output)):
        return check
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        logger.info("For a faster int8 graph, install the onnx extra and run this again.")
        return None
    logger.info("Exporting and checking the int8 graph.")
    # On a few dozen rows, one changed label would fail a good graph. So posts that were taught make up the number.
    parts = (data.held_out, data.taught)
    texts = [text for part in parts for text in part.texts][:CHECKED_POSTS]
    targets = [target for part in parts for target in part.targets or []][:CHECKED_POSTS]
    # Exported, the other kind of attention searches every score for NaN.
    student = StanceMoEForSequenceClassification.from_pretrained(output, attn_implementation="eager")
    try:
        return export(student, output, texts, targets or None)
    except torch.onnx.OnnxExporterError:
        logger.warning("This encoder cannot be exported to ONNX, so the model runs in torch.")
        return None


def _speeds(output: Path, teacher: Scorer, data: DistillationData, measured: dict[str, Any]) -> dict[str, float]:
    posts = data.taught.take(range(min(CHECKED_POSTS, len(data.taught))))
    large, small = (posts_a_second(scorer, posts.texts, posts.targets) for scorer in (teacher, Predictor(output)))
    return {"teacher": large, "student": small, "cascade": 1 / (1 / small + measured["cascade"]["asked"] / large)}
