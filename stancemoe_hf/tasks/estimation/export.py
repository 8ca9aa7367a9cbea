"""A table for other programs' estimators, such as R's dsl and ppi_py."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...data import check_output, write_table
from ...data.writing import distinct
from ...runtime.overwriting import remember
from .checked import CheckedCorpus
from .variables import Variable


def write_export(path: Path, checked: CheckedCorpus, variables: Sequence[Variable], label: str | None = None) -> None:
    """One row a post. With a `label`, its two columns are called score and coded; otherwise each label has two."""
    corpus = checked.corpus
    check_output(path, rows=len(corpus.scores))
    numbers = {"data_row": checked.reading.predictions.rows + 1}
    for place, name in enumerate(checked.labels):
        if label in (None, name):
            ending = "" if label else f"_{name}"
            numbers |= {f"score{ending}": corpus.scores[:, place], f"coded{ending}": corpus.answers[:, place]}
    numbers |= {"checked": 1 * ~np.isnan(corpus.answers[:, 0]), "chance": corpus.chances, "weight": corpus.weights}
    if corpus.clusters is not None:
        numbers["cluster"] = corpus.clusters

    def rows() -> Iterator[list[Any]]:
        for row in range(len(corpus.scores)):
            cells = [values[row].item() for values in numbers.values()]
            yield [None if cell != cell else cell for cell in cells] + [x.values[x.codes[row]] for x in variables]

    types = {name: "float64" if values.dtype == float else "int64" for name, values in numbers.items()}
    write_table(path, distinct([*numbers, *(variable.name for variable in variables)]), rows(), types)
    remember(path)
