"""One way to open every kind of source."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from ..model.errors import StanceMoEError
from .decoding import open_text
from .delimited import read_delimited
from .frames import HUB_PREFIX, read_dataset, read_frame, read_hub, read_parquet
from .records import read_json
from .table import Table
from .workbook import read_workbook

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

# A file's path, a Hub data set as "hf:NAME:CONFIG:SPLIT", or a table in memory.
Source: TypeAlias = Union[str, os.PathLike[str], "Dataset", "DataFrame"]

FORMATS = ".csv, .tsv, .txt, .xlsx, .jsonl, .json or .parquet"


def local_path(source: Source) -> Path | None:
    """The file that `source` names, which must exist, or None for another kind of source."""
    if not isinstance(source, str | os.PathLike) or str(source).startswith(HUB_PREFIX):
        return None
    path = Path(source).expanduser()
    if not path.is_file():
        if path.exists():
            raise StanceMoEError(f"{path} is not a file. Name a {FORMATS} file.")
        hint = "" if path.suffix else " A Hub data set is written hf:NAME:CONFIG:SPLIT."
        raise StanceMoEError(f"There is no file {path}. Check the path.{hint}")
    return path


@contextmanager
def open_table(source: Source, encoding: str | None = None, *, expected: Collection[str] = ()) -> Iterator[Table]:
    """Open `source` for one walk over its rows. `expected` column names help to find a header below a title."""
    path = local_path(source)
    if path is None:
        yield _open_object(source)
        return
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt":
            with open_text(path, encoding) as handle:
                yield read_delimited(handle, path.name, expected)
        case ".json" | ".jsonl" | ".ndjson":
            with open_text(path, encoding) as handle:
                yield read_json(handle, path.name, path.stat().st_size)
        case ".xlsx" | ".xlsm":
            yield read_workbook(path, expected)
        case ".parquet":
            with path.open("rb") as binary:
                yield read_parquet(binary, path.name)
        case _:
            raise StanceMoEError(f"The name {path.name} does not say a format that can be read. Save it as {FORMATS}.")


def _open_object(source: Source) -> Table:
    if isinstance(source, str | os.PathLike):
        return read_hub(str(source))
    if isinstance(source, dict):
        raise StanceMoEError(f"Pass one table or split, not a {type(source).__name__} of {list(source)[:10]}.")
    # Told apart by their methods, so that a DataFrame does not cost an import of `datasets`.
    if hasattr(source, "itertuples"):
        return read_frame(source)
    if hasattr(source, "with_format") and hasattr(source, "__len__"):
        return read_dataset(source)
    raise StanceMoEError(f"Cannot read a {type(source).__name__}. Pass a path, a datasets.Dataset or a DataFrame.")
