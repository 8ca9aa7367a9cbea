"""The record of a distillation: which of the teacher's rows the student was kept from, and both models' scores."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import LabelledData
from ..runtime.files import read_json, write_json, write_text
from ..stats.metrics import fit_temperature
from .run_record import FoldResult, RunRecord, Scored, opened_record


@dataclass(repr=False)
class CompactRecord:
    data: LabelledData  # the teacher's labelled rows, and the test rows
    rows: NDArray  # the numbers of the rows that were kept from the student
    result: FoldResult  # the student's raw logits for those rows and for the test rows
    teacher_logits: NDArray | None  # calibrated and out of fold, for every labelled row; format 1 has none
    settings: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"CompactRecord({len(self.rows)} held-out rows of {len(self.data.posts)})"

    @cached_property
    def temperature(self) -> float:
        return fit_temperature(self.data.ids(self.data.posts)[self.rows], self.result.validation_logits)

    @cached_property
    def held_out(self) -> Scored:
        posts = self.data.posts.take(self.rows)
        return Scored(posts, self.data.ids(posts), self.result.validation_logits / self.temperature)

    @cached_property
    def test(self) -> Scored | None:
        if self.data.test is None or self.result.test_logits is None:
            return None
        return Scored(self.data.test, self.data.ids(self.data.test), self.result.test_logits / self.temperature)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        splits = {"held_out": self.held_out, "test": self.test}
        return {name: scored.metrics(self.data.labels) for name, scored in splits.items() if scored}

    def save_scores(self, folder: Path, **extra: Any) -> None:
        self.result.save(folder / "student.json")
        teacher = {"held_out_rows": self.rows, "logits": self.teacher_logits}
        write_text(folder / "teacher.json", json.dumps(teacher, default=np.ndarray.tolist))
        write_json(folder / "metrics.json", self.metrics | {"temperature": self.temperature} | extra)


def load_record(model: str | Path) -> RunRecord | CompactRecord:
    """The record of whatever `train` or `compact` wrote."""
    with opened_record(model) as (folder, settings, data):
        if settings["command"] != "compact":
            return RunRecord.load(model)
        if (folder / "fold-0.json").exists():  # format 1 keeps only the held-out rows, as one fold
            rows, result, teacher = np.arange(len(data.posts)), FoldResult.load(folder / "fold-0.json"), None
        else:
            result, saved = FoldResult.load(folder / "student.json"), read_json(folder / "teacher.json")
            rows, teacher = np.array(saved["held_out_rows"]), np.array(saved["logits"])
        record = CompactRecord(data, rows, result, teacher, settings)
        record.temperature = read_json(folder / "metrics.json")["temperature"]
        return record
