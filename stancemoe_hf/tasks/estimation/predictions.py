"""One pass over a file of predictions, ours or another classifier's, into arrays."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from ...data import Table, find_column
from ...data.posts import skip_reason
from ...data.spelling import usual_spellings
from ...data.table import MAX_LABELS
from ...model.errors import StanceMoEError
from .batches import Batch, batches
from .provenance import Provenance, optional_column
from .variables import MISSING, Variable

logger = logging.getLogger(__name__)

ABSENT = -1
ROUNDING = 2e-6  # of scores written to six digits
FROM_PREDICT = "Give the file that `stancemoe predict` wrote with this model"

# Is shown each batch, with its rows' places in the corpus.
Visitor = Callable[[Batch, Sequence[int]], object]


@dataclass
class Predictions:
    """The rows that have a post and a prediction."""

    name: str
    labels: list[str]
    scores: NDArray  # (rows, labels)
    predicted: NDArray
    variables: list[Variable]  # of the columns that were asked for
    rows: NDArray  # their indices in the file
    posts: int  # rows with a post, whether or not it has a prediction

    def __len__(self) -> int:
        return len(self.rows)

    def among(self, in_file: NDArray) -> NDArray:
        """Where each of the file's rows stands among these, or ABSENT."""
        places = np.searchsorted(self.rows, in_file).clip(max=len(self) - 1)
        return np.where(self.rows[places] == in_file, places, ABSENT)


class PredictionReader:
    """`labels` are the model's, if it is known. Otherwise any score_<label> columns, or predicted_label, will do."""

    def __init__(self, table: Table, labels: Sequence[str] | None, text: int | None, provenance: Provenance) -> None:
        self.table, self.text, self.provenance = table, text, provenance
        self.said = optional_column(table, "predicted_label")
        self.ours = labels is not None or bool(self.provenance.models)
        self.scores = score_columns(table) if labels is None else _named_scores(table, labels)
        if not self.scores and self.said is None:
            raise StanceMoEError(
                f"{table.name} holds no predictions. Give the file that `stancemoe predict` wrote, or another "
                "classifier's answers in a column predicted_label or in columns called score_<label>."
            )

    def read(self, columns: Sequence[int], visitors: Sequence[Visitor], subset: bool) -> Predictions:
        table, length = self.table, 0
        wanted = [*columns, *([] if self.said is None else [self.said])]
        coded = {column: (defaultdict[str, int](count().__next__), array("i")) for column in wanted}
        parts, has_post = [np.empty((0, len(self.scores)))], array("b")
        for batch in batches(table):
            places = self.provenance.see(batch)
            for visit in visitors:
                visit(batch, places)
            for column, (seen, codes) in coded.items():
                codes.extend(map(seen.__getitem__, map(str.strip, batch.texts(column))))
            if self.text is not None:
                has_post.extend([not skip_reason({"text": text}) for text in batch.texts(self.text)])
            parts.append(self._scores_of(batch))
            length += len(batch)
        for notice in table.notices:
            logger.warning(notice)
        if not subset:
            self.provenance.check_whole()

        variables = {i: Variable(table.columns[i], np.array(codes), list(seen)) for i, (seen, codes) in coded.items()}
        labels, scores, predicted = self._answers(
            np.concatenate(parts), None if self.said is None else variables[self.said]
        )
        posts = np.array(has_post, dtype=bool) if self.text is not None else np.ones(length, dtype=bool)
        rows = np.flatnonzero(posts & (predicted >= 0))
        if not len(rows):
            raise StanceMoEError(f"{table.name} has no row with scores. Give the file that `stancemoe predict` wrote.")
        if len(rows) < length:
            logger.warning(f"Left out {length - len(rows):,} row(s) that have no post or no prediction.")
        asked = [variables[column].take(rows) for column in columns]
        return Predictions(table.name, labels, scores[rows], predicted[rows], asked, rows, int(posts.sum()))

    def _scores_of(self, batch: Batch) -> NDArray:
        scores = np.empty((len(batch), len(self.scores)))
        for place, column in enumerate(self.scores.values()):
            scores[:, place] = _numbers(batch.values[column])
        blank = np.isnan(scores)
        if (broken := np.isinf(scores).any(1) | (blank.any(1) & ~blank.all(1))).any():
            row = batch.rows[broken.argmax()]
            cells = ", ".join(row.text(column) for column in self.scores.values())
            raise StanceMoEError(
                f"The scores in {self.table.origin(row)} are not numbers: {cells[:80]!r}. Mend them, or predict again."
            )
        return scores

    def _answers(self, scores: NDArray, said: Variable | None) -> tuple[list[str], NDArray, NDArray]:
        """The labels, the scores, and each row's predicted label or -1."""
        if self.scores:
            labels = list(self.scores)
            predicted = np.where(np.isnan(scores[:, 0]), -1, np.nan_to_num(scores).argmax(1))
            if said is None:
                return labels, scores, predicted
            spelled = usual_spellings(said.values, labels)
        else:
            assert said is not None
            commonest = [said.values[code] for code in np.argsort(-np.bincount(said.codes), kind="stable")]
            spelled = usual_spellings([value for value in commonest if value])
            if len(labels := sorted(set(spelled.values()))) > MAX_LABELS:
                raise StanceMoEError(
                    f"predicted_label in {self.table.name} holds {len(labels):,} different values; the limit is "
                    f"{MAX_LABELS}. Reduce each answer to its label."
                )
        places = {label: place for place, label in enumerate(labels)}
        stated = np.array([places.get(spelled.get(value, ""), -1) for value in said.values], dtype=int)[said.codes]
        if not self.scores:
            return labels, (stated[:, None] == np.arange(len(labels))).astype(float), stated
        if self.ours:
            own = np.where(stated < 0, -np.inf, scores[np.arange(len(scores)), stated])
            if (edited := np.flatnonzero((predicted >= 0) & (own < scores.max(1) - ROUNDING))).size:
                raise StanceMoEError(
                    f"In {len(edited):,} row(s) of {self.table.name}, predicted_label is not the label with the top "
                    f"score; the first is data row {edited[0] + 1:,}. Give the file as `predict` wrote it.\nLabels of "
                    "your own count through a random sample: see `stancemoe sample` and --checked."
                )
        return labels, scores, np.where((stated < 0) | (predicted < 0), predicted, stated)


def score_columns(table: Table) -> dict[str, int]:
    """The labels that have a column of numbers called score_<label>."""
    names, found = [name.strip() for name in table.columns], {}
    for index, name in enumerate(names):
        # Where the corpus had a `score` of its own, `predict` wrote the top score as score_2.
        renamed = name == "score_2" and "score" in names and names[index - 1] == "predicted_label"
        if name.casefold().startswith("score_") and name[6:] and not renamed:
            numbers = _numbers([row.text(index) for row in table.sample])
            if np.isinf(numbers).sum() <= np.isfinite(numbers).sum():
                found[name[6:]] = index
    return found


def _named_scores(table: Table, labels: Sequence[str]) -> dict[str, int]:
    try:
        return {label: find_column(table, f"score_{label}") for label in labels}
    except StanceMoEError as error:
        raise StanceMoEError(f"{error}\n{FROM_PREDICT}.") from None


def _numbers(cells: Sequence[object]) -> NDArray:
    """NaN for a blank, and infinity for anything else that is no number."""
    try:
        return np.array(cells, dtype=float).reshape(len(cells))
    except (ValueError, TypeError):
        return np.array([_number(cell) for cell in cells])


def _number(cell: object) -> float:
    try:
        text = "" if cell is None else str(cell).strip()
        return np.nan if text in MISSING else float(text.replace(",", "."))  # a spreadsheet may save decimal commas
    except ValueError:
        return np.inf
