"""The columns that prediction adds, and the files that hold them."""

import csv
import io
import logging
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.writing import distinct, guarded
from ..runtime.files import staged
from .request import Window

logger = logging.getLogger(__name__)

DIGITS = 6


@dataclass(frozen=True)
class Answers:
    labels: list[str]
    threshold: float | None  # A score below it is unsure.

    @property
    def types(self) -> dict[str, str]:
        """The added columns, in order."""
        scores = dict.fromkeys(["score", *(f"score_{label}" for label in self.labels), "fold_agreement"], "float64")
        unsure = {} if self.threshold is None else {"unsure": "bool"}
        return {"predicted_label": "string", **scores, **unsure, "skip_reason": "string"}

    def header(self, own: list[str]) -> list[str]:
        """The input's columns and then ours, none hiding another."""
        added = list(self.types)
        clashes = [name for name in added if name in own]
        # Whoever reads `predicted_label` next, such as `shares`, must get this run's answer and not an older one.
        if "predicted_label" in clashes:
            names = distinct([*added, *(f"previous_{name}" if name in clashes else name for name in own)])
            logger.warning("The input holds earlier predictions. Their columns are kept as previous_NAME.")
            return names[len(added) :] + added
        renamed = distinct([*own, *added])[len(own) :]
        for name in clashes:
            logger.warning(f"The input has its own column {name!r}, so the model's is {renamed[added.index(name)]!r}.")
        return own + renamed

    def rows(self, window: Window, result: np.ndarray) -> Iterator[list[Any]]:
        """The window's rows with their answers."""
        answers = zip(result[:, :-1].argmax(axis=1), result.tolist(), result.round(DIGITS).tolist(), strict=True)
        nothing = [None] * (len(self.types) - 1)
        for row, reason in zip(window.rows, window.reasons, strict=True):
            if reason:
                yield [*row.values, *nothing, reason]
                continue
            best, exact, rounded = next(answers)
            unsure = [] if self.threshold is None else [exact[best] < self.threshold]
            yield [*row.values, self.labels[best], rounded[best], *rounded, *unsure, None]


def write_submission(path: Path, own: list[str], rows: Iterable[list[Any]]) -> None:
    """The shared task's zip: prediction.csv with the columns id and prediction."""
    id_column = next((index for index, name in enumerate(own) if name.strip().casefold() == "id"), None)
    if id_column is None:
        logger.warning("The input has no id column, so the submission numbers its rows from 1.")
    with (
        staged(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
        io.TextIOWrapper(archive.open("prediction.csv", "w"), encoding="utf-8", newline="") as handle,
    ):
        writer = csv.writer(handle)
        writer.writerow(["id", "prediction"])
        for number, row in enumerate(rows, 1):
            writer.writerow([number if id_column is None else guarded(row[id_column]), guarded(row[len(own)])])
