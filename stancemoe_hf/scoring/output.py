"""The columns that prediction adds, and the files that hold them."""

import csv
import io
import logging
import math
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from ..data.writing import distinct, guarded
from ..runtime.files import staged
from .corpus import Window
from .scorer import Predictions, Scorer

logger = logging.getLogger(__name__)

DIGITS = 6
COMMON_NAMES = {"score", "unsure", "skip_reason", "answered_by"}  # a table may have these without being our output


@dataclass(frozen=True)
class AddedColumns:
    scorer: Scorer
    threshold: float | None  # A score below it is unsure.
    total: int  # of the rows

    @property
    def types(self) -> dict[str, str]:
        """The columns, in order."""
        scores = ["score", *(f"score_{label}" for label in self.scorer.labels), "fold_agreement"]
        return {
            "predicted_label": "string",
            **dict.fromkeys(scores, "float64"),
            **({} if self.threshold is None else {"unsure": "bool"}),
            **({"answered_by": "string"} if self._is_cascade else {}),
            **dict.fromkeys(["skip_reason", "predicted_by", "prediction_row"], "string"),
        }

    def header(self, own: list[str]) -> list[str]:
        """The input's columns and then ours, none hiding another."""
        added = list(self.types)
        clashes = [name for name in added if name in own]
        # Whoever reads these names next, such as `shares`, must get this run's answers and not older ones.
        if set(clashes) - COMMON_NAMES:
            before = own[: own.index("fold_agreement")] if "fold_agreement" in own else []
            earlier = {*clashes, *COMMON_NAMES, *takewhile(lambda name: name.startswith("score_"), reversed(before))}
            names = distinct([*added, *(f"previous_{name}" if name in earlier else name for name in own)])
            logger.warning("The input holds earlier predictions. Their columns are kept as previous_NAME.")
            return names[len(added) :] + added
        renamed = distinct([*own, *added])[len(own) :]
        for name in clashes:
            logger.warning(f"The input has its own column {name!r}, so the model's is {renamed[added.index(name)]!r}.")
        return own + renamed

    def rows(self, labelled: Iterable[tuple[Window, Predictions]]) -> Iterator[list[Any]]:
        """Every row of the windows, with its added cells."""
        numbers, nothing = count(1), [None] * (len(self.types) - 3)
        for window, predictions in labelled:
            answers = self._cells(predictions)
            for row, reason in zip(window.rows, window.reasons, strict=True):
                cells = nothing if reason else next(answers)
                yield [*row.values, *cells, reason, self.scorer.identity, f"{next(numbers)} of {self.total}"]

    def _cells(self, found: Predictions) -> Iterator[list[Any]]:
        scores = found.probabilities
        columns = [
            found.predicted_labels,
            scores.max(1).round(DIGITS).tolist(),
            *scores.round(DIGITS).T.tolist(),
            [None if math.isnan(share) else share for share in found.agreement.round(DIGITS).tolist()],
        ]
        if self.threshold is not None:
            columns.append((scores.max(1) < self.threshold).tolist())
        if self._is_cascade:
            columns.append(["large" if asked else "small" for asked in found.asked_large])
        return map(list, zip(*columns, strict=True))

    @property
    def _is_cascade(self) -> bool:
        return "+" in self.scorer.identity


@dataclass
class Tally:
    """What is worth saying about a run's predictions."""

    posts: int = 0
    shortened: int = 0
    asked_large: int = 0

    def add(self, found: Predictions) -> Predictions:
        self.posts += len(found.logits)
        self.shortened += found.shortened.sum()
        self.asked_large += found.asked_large.sum()
        return found

    def report(self) -> None:
        if self.shortened:
            logger.warning(
                f"{self.shortened:,} of {self.posts:,} posts were too long to read whole, and were shortened."
            )
        if self.asked_large:
            logger.info(f"The large model answered {self.asked_large:,} of {self.posts:,} posts.")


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
