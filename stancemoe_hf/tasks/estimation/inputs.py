"""Opens the predictions that an estimate is about, with the user's columns and the model that made them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data import Columns, Source, Table, choose_columns, find_column, open_table
from ...store.held_out import HeldOut
from .draws import model_columns
from .predictions import PredictionReader, Predictions, Visitor
from .provenance import Provenance
from .results import listed
from .sheets import text_column
from .variables import Variable, as_clusters, as_weights

DATE_WORDS = ("date", "time", "created", "day")
MAX_CATEGORIES = 12
MAX_CATEGORY_COLUMNS = 6


@dataclass(frozen=True)
class Inputs:
    model: str | Path | None
    predictions: Source
    variables: Sequence[str]
    flag: str  # the option that named them
    weight: str | None
    cluster: str | None
    subset: bool
    columns: Columns
    find_dates: bool = False  # read the columns whose names suggest dates, too
    assume_unseen: bool = False  # take it that the model was not trained on checked posts


class Reading(NamedTuple):
    predictions: Predictions
    variables: list[Variable]
    weights: NDArray
    clusters: NDArray | None
    others: dict[int, Variable]  # by column
    dates: list[Variable]
    categories: list[Variable]


class OpenInputs:
    """The table with its columns found, and its rows not yet read."""

    def __init__(
        self, inputs: Inputs, table: Table, labels: list[str] | None, also: Sequence[str], categories: bool
    ) -> None:
        self.inputs, self.table = inputs, table
        self.provenance = Provenance(table)
        self.held_out = self._held_out()
        trained_on = None if self.held_out is None else self.held_out.labelled.columns
        self.text, self.target = text_column(table, inputs.columns, trained_on), None
        if self.held_out is not None and self.held_out.targets is not None:
            self.target = choose_columns(table, inputs.columns, ["target"], trained_on).get("target")
        self.variables = [find_column(table, name, inputs.flag) for name in inputs.variables]
        self.weight = [find_column(table, name, "--weight") for name in listed(inputs.weight)]
        self.cluster = [find_column(table, name, "--cluster") for name in listed(inputs.cluster)]
        self.also = {name: find_column(table, name) for name in also}
        self.dates = [
            index
            for index, name in enumerate(table.columns)
            if inputs.find_dates and any(word in name.casefold() for word in DATE_WORDS)
        ]
        guesses = model_columns(table.columns)
        self.categories = [
            index
            for index in range(len(table.columns) if categories else 0)
            if index not in guesses and len({row.text(index) for row in table.sample}) <= MAX_CATEGORIES
        ][:MAX_CATEGORY_COLUMNS]
        self.reader = PredictionReader(table, labels, self.text, self.provenance)

    def read(self, *visitors: Visitor) -> Reading:
        others = [*self.also.values(), *listed(self.target), *self.dates, *self.categories]
        columns = list(dict.fromkeys([*self.variables, *self.weight, *self.cluster, *others]))
        predictions = self.reader.read(columns, visitors, self.inputs.subset)
        self._check_model()
        found = dict(zip(columns, predictions.variables, strict=True))
        return Reading(
            predictions,
            [found[column] for column in self.variables],
            as_weights(found[self.weight[0]]) if self.weight else np.ones(len(predictions)),
            as_clusters(found[self.cluster[0]]) if self.cluster else None,
            found,
            [found[column] for column in self.dates],
            [found[column] for column in self.categories],
        )

    def _held_out(self) -> HeldOut | None:
        """The model's scores for its labelled posts. Without MODEL, the predictions may name one trained here."""
        names = [name for models in self.provenance.models for name in models.split("+")]
        if self.inputs.model is not None and len(names) < 2:
            return HeldOut.find(self.inputs.model)
        found = next(filter(None, map(HeldOut.by_id, names)), None)
        return found or (None if self.inputs.model is None else HeldOut.find(self.inputs.model))

    def _check_model(self) -> None:
        if self.inputs.model is not None:
            from ...store.locating import model_id

            self.provenance.check_model(str(self.inputs.model), model_id(_name(self.inputs.model)))


@contextmanager
def open_inputs(inputs: Inputs, also: Sequence[str] = (), categories: bool = False) -> Iterator[OpenInputs]:
    """`also` names further columns to read. `categories` adds those with few values."""
    labels = None
    if inputs.model is not None:
        from ...store.locating import read_config

        numbered = read_config(_name(inputs.model))["id2label"]
        labels = [numbered[number] for number in sorted(numbered, key=int)]
    expected = ["predicted_label", *(f"score_{x}" for x in labels or []), *inputs.variables, *inputs.columns.names]
    with open_table(inputs.predictions, inputs.columns.encoding, expected=expected) as table:
        yield OpenInputs(inputs, table, labels, also, categories)


def _name(model: str | Path) -> str:
    return str(Path(model).expanduser()) if str(model).startswith("~") else str(model)
