"""What `predict` writes beside its scores to show whose they are, and that no row is lost or repeated."""

import logging
import re
from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...data import Table
from ...model.errors import StanceMoEError
from .batches import Batch

logger = logging.getLogger(__name__)


def optional_column(table: Table, name: str) -> int | None:
    return next((index for index, column in enumerate(table.columns) if column.strip().casefold() == name), None)


def numbered(batch: Batch, column: int | None) -> tuple[Sequence[int], Sequence[int]]:
    """Each row's place in the corpus, from 1, and that corpus's length if the column prediction_row states it."""
    if column is None:
        return range(batch.start + 1, batch.start + len(batch) + 1), []
    places, _, lengths = zip(*[cell.partition(" of ") for cell in batch.texts(column)], strict=True)
    try:
        return list(map(int, places)), list(map(int, lengths))
    except ValueError:
        raise StanceMoEError(
            "The column prediction_row has been edited: each cell should read like '17 of 1000'. "
            "Run `stancemoe predict` again."
        ) from None


class Provenance:
    """Follows a table's rows. Files joined from corpora of different lengths are whole if each part is."""

    def __init__(self, table: Table) -> None:
        self.name = table.name
        self.by, self.numbers = optional_column(table, "predicted_by"), optional_column(table, "prediction_row")
        self.models: set[str] = set()
        self.places: dict[int, array[int]] = defaultdict(lambda: array("q"))
        self._note_models([] if self.by is None else [row.text(self.by) for row in table.sample])

    @property
    def is_cascade(self) -> bool:
        return any("+" in models for models in self.models)

    @property
    def saw_labels(self) -> bool:
        """Whether one of our trained models is named. Another classifier's name says nothing."""
        return any(re.fullmatch(r"m[0-9a-f]{10}", name) for models in self.models for name in models.split("+"))

    def _note_models(self, cells: Sequence[str]) -> None:
        self.models |= {cell.strip() for cell in set(cells)} - {""}

    def see(self, batch: Batch) -> Sequence[int]:
        """Gives the rows' places in the corpus."""
        self._note_models([] if self.by is None else batch.texts(self.by))
        places, lengths = numbered(batch, self.numbers)
        for place, length in zip(places, lengths, strict=False):
            self.places[length].append(place)
        return places

    def check_model(self, model: str, model_id: str) -> None:
        """A cascade's predictions name both its models, and either may be given."""
        if self.by is None:
            logger.warning(f"{self.name} has no column predicted_by, so nothing shows that {model} made it.")
        elif len(self.models) > 1 or any(model_id not in named.split("+") for named in self.models):
            raise StanceMoEError(
                f"{self.name} was labelled by {' and '.join(sorted(self.models)[:3])}, but {model} is {model_id}: "
                "another model, or another run. Give the model that made it, or run `stancemoe predict` again."
            )

    def check_whole(self) -> None:
        for length, places in self.places.items():
            present = len(np.unique(places))
            counts = {"lacks": length - present, "repeats": len(places) - present}
            if faults := [f"{verb} {count:,}" for verb, count in counts.items() if count]:
                raise StanceMoEError(
                    f"{self.name} {' and '.join(faults)} of the {length:,} rows that `predict` wrote. Give the whole "
                    "file: keeping rows by their score or label biases the estimates.\nIf you chose or joined rows "
                    "by your own columns, such as a year, pass --subset."
                )
