"""Distils an ensemble into one small model."""

import logging
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..card import model_card
from ..errors import StanceMoEError
from ..files import read_json, remove, staged
from ..inference.devices import has_fast_bf16, on_main
from ..inference.predictor import Predictor
from ..metrics import macro_f1
from ..run_record import LabelledData, RunRecord
from ..tables import USUAL_COLUMNS, Columns, Posts, Source, read_posts
from .features import Features
from .folds import build_model
from .preflight import make_tokenizer
from .progress import progress_bar
from .recipe import Recipe, load_recipe
from .splits import assign_folds, post_keys, without
from .trainer import fit
from .training import training_summary
from .workspace import claim, digest, run_settings

logger = logging.getLogger(__name__)

HELD_OUT = 10  # one row in this many is kept from the student
MAX_UNLABELLED = 200_000
TEACHER_CHUNK = 256
# How the student reads a post and its target is the teacher's choice.
INHERITED = ("max_length", "keep_end", "target_template", "target_from_labels", "default_prompt")
WORD_LISTS = ("cue_words", "contrast_words")


@dataclass
class _Lessons:
    """What a student learns from, and what is kept back to judge it."""

    labelled: Posts
    unlabelled: Posts | None
    judged: LabelledData  # labelled rows that calibrate the student, and the test rows
    unseen: Posts | None  # unlabelled rows, which neither model is trained on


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
    output, record = Path(output), RunRecord.load(model)
    if record.settings["command"] != "train":
        raise StanceMoEError(f"{model} is not an ensemble. Give the folder that `stancemoe train` wrote.")
    theirs = record.settings["recipe"]
    inherited = {name: theirs[name] for name in (*INHERITED, *WORD_LISTS)} | {"encoder": theirs["student_encoder"]}
    recipe = load_recipe(load_recipe("compact", **inherited), **settings)
    lessons = _plan(record, unlabelled, test, columns, recipe.seed)
    tokenizer = make_tokenizer(recipe, lessons.judged, record.settings["target"])
    teacher = Predictor(model)
    sources = digest([teacher.config.checksums, lessons.unlabelled and lessons.unlabelled.texts])
    with claim(output, run_settings("compact", recipe, lessons.judged, teacher_hash=sources), lessons.judged) as folder:
        if not on_main((folder / "metrics.json").exists):
            student = build_model(recipe, record.data.labels, tokenizer)
            posts, answers = on_main(lambda: _answers(teacher, record, lessons, folder))
            features = Features(student, posts, folder, has_fast_bf16(student.device))
            rows = features.dataset(np.arange(len(posts)), answers)
            with progress_bar(1, "Student") as bar:
                result = fit(
                    student, recipe, rows, None, features.collate, lambda x: bar.update(x - bar.n), recipe.seed
                )
            on_main(lambda: _finish(student, result, teacher, record, lessons, recipe, output))
        return on_main(lambda: read_json(folder / "metrics.json")["compact"])


def _plan(record: RunRecord, unlabelled: Source | None, test: Source | None, columns: Columns, seed: int) -> _Lessons:
    posts, test_posts = record.data.posts, record.data.test

    def read(source: Source, **options: Any) -> Posts:
        found = read_posts(source, columns, with_targets=bool(posts.targets), trained_on=posts.columns, **options)
        if posts.targets and not found.targets:
            raise StanceMoEError("The model needs a target with each post. Name its column with --target-column.")
        return found

    if test is not None:
        test_posts = read(test, known_labels=record.data.labels)
        fresh = without(test_posts, posts, "trained on")
        if len(fresh) < len(test_posts):
            logger.warning("%d test rows were trained on, so they are left out.", len(test_posts) - len(fresh))
        test_posts = fresh if len(fresh) else None
    # Groups are ignored: the held-out rows must be few, and must be like the rest.
    held = assign_folds(replace(posts, groups=None), min(HELD_OUT, len(posts) // 4), seed) == 0
    judged = LabelledData(record.data.labels, posts.take(np.flatnonzero(held)), np.zeros(held.sum(), int), test_posts)
    lessons = _Lessons(posts.take(np.flatnonzero(~held)), None, judged, None)
    if unlabelled is not None:
        extra = read(unlabelled, labelled=False)
        for known in filter(None, (posts, test_posts)):
            extra = without(extra, known, "labelled")
        if len(extra) > MAX_UNLABELLED:
            logger.info("Using a random %s of the %s unlabelled posts.", f"{MAX_UNLABELLED:,}", f"{len(extra):,}")
        order = np.random.default_rng(seed).permutation(len(extra))[:MAX_UNLABELLED]
        lessons.unseen = extra.take(order[: min(len(order) // HELD_OUT, 1000)])
        lessons.unlabelled = without(extra.take(order), lessons.unseen, "held out")
    return lessons


def _answers(teacher: Predictor, record: RunRecord, lessons: _Lessons, folder: Path) -> tuple[Posts, NDArray]:
    """The student's training posts, and the probabilities that it should give them."""
    posts, extra = lessons.labelled, lessons.unlabelled
    # The ensemble has its training posts by heart. What it really makes of them is in the out-of-fold scores.
    scores = dict(zip(post_keys(record.out_of_fold.posts), record.out_of_fold.probabilities, strict=True))
    gold = np.eye(len(teacher.labels))[record.data.ids(posts)]
    answers = [np.array([(own + scores.get(key, own)) / 2 for key, own in zip(post_keys(posts), gold, strict=True)])]
    if not extra:
        return posts, answers[0]
    with progress_bar(len(extra), "Ensemble") as bar:
        for start in range(0, len(extra), TEACHER_CHUNK):
            chunk = extra.take(range(start, min(start + TEACHER_CHUNK, len(extra))))
            if not (kept := folder / "teacher" / f"{start}.npy").exists():  # a stopped run picks these up
                with staged(kept) as scratch, scratch.open("wb") as handle:
                    np.save(handle, teacher(chunk.texts, chunk.targets).probabilities)
            answers.append(np.load(kept))
            bar.update(len(chunk))
    targets = posts.targets and extra.targets and posts.targets + extra.targets
    return replace(posts, texts=posts.texts + extra.texts, targets=targets), np.concatenate(answers)


def _finish(
    student: Any, result: Any, teacher: Predictor, original: RunRecord, lessons: _Lessons, recipe: Recipe, output: Path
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
        known = original.test.logits if original.test and original.test.posts.texts == judged.test.texts else None
        theirs = teacher(judged.test.texts, judged.test.targets).logits if known is None else known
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
    student.save_pretrained(output)
    (output / "README.md").write_text(model_card(student.config, student.tokenizer), encoding="utf-8")
    if all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        from ..inference.export import export

        logger.info("Exporting and checking the int8 graph.")
        sample = max(filter(None, (judged.posts, lessons.unseen)), key=len)
        try:
            measured["onnx"] = export(student.cpu(), output, sample.texts, sample.targets)
        except torch.onnx.OnnxExporterError:
            logger.warning("This encoder cannot be exported to ONNX, so the model runs in torch.")
    else:
        logger.info("With the onnx extra installed, this folder would also hold a faster int8 graph.")
    result.save(folder / "fold-0.json")
    record.save_scores(folder, compact=measured)
    remove(folder / "teacher")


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
        verdict = "passed its check, and `predict` uses it" if check["passed"] else "failed its check and is not used"
        lines.append(f"The int8 graph {verdict}: {check['agreement']:.1%} of {check['rows']:,} labels are unchanged.")
    return lines
