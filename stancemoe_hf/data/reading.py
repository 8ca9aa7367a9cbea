"""One way to open every kind of source."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from ..model.errors import StanceMoEError
from .compression import OPENERS
from .decoding import describe_encoding, open_text
from .delimited import read_delimited
from .frames import HUB_PREFIX, read_dataset, read_frame, read_hub, read_list, read_parquet, read_stata
from .records import read_json
from .table import Table
from .workbook import read_workbook

if TYPE_CHECKING:
    from datasets import Column, Dataset
    from numpy import ndarray
    from pandas import DataFrame, Series

# A file's path, a Hub data set as "hf:NAME:CONFIG:SPLIT", a table in memory, or the posts themselves.
type Source = str | os.PathLike[str] | Dataset | DataFrame | Sequence[str] | ndarray | Series | Column

DELIMITED, JSON = (".csv", ".tsv", ".tab", ".txt"), (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*DELIMITED, *JSON, *WORKBOOKS, ".parquet", ".dta", *OPENERS)
FORMATS = ".csv, .tsv, .txt, .xlsx, .ods, .jsonl, .json, .dta or .parquet"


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


def each_source(sources: Source | Sequence[Source]) -> list[Source]:
    """One source or several. A list of strings is posts, unless one of them is written like the name of a source."""
    if not isinstance(sources, list | tuple):
        return [cast(Source, sources)]
    if not sources:
        raise StanceMoEError("There is nothing to read. Name at least one file.")
    return list(sources) if any(map(_names_a_source, sources)) else [sources]


def _names_a_source(item: Any) -> bool:
    if not isinstance(item, str):
        return not (item is None or isinstance(item, int | float))
    if item.startswith(HUB_PREFIX) or os.path.exists(item):  # noqa: PTH110, since Path raises on a long post
        return True
    return "://" not in item and item.lower().endswith(SUFFIXES)


@contextmanager
def open_table(source: Source, encoding: str | None = None, *, expected: Collection[str] = ()) -> Iterator[Table]:
    """Open `source` for one walk over its rows. `expected` column names help to find a header below a title."""
    path = local_path(source)
    if path is None:
        yield _open_object(source)
        return
    compressed = path.suffix.lower() in OPENERS
    suffix = (Path(path.stem) if compressed else path).suffix.lower()
    if suffix in DELIMITED + JSON or (compressed and suffix not in SUFFIXES):
        with open_text(path, encoding) as handle:
            yield _read_text(handle, path.name, suffix, expected)
    elif compressed:
        raise StanceMoEError(f"Only text formats are read while compressed. Unpack {path.name} first.")
    elif suffix in WORKBOOKS:
        yield read_workbook(path, expected)
    elif suffix == ".parquet":
        with path.open("rb") as binary:
            yield read_parquet(binary, path.name)
    elif suffix == ".dta":
        yield read_stata(path)
    else:
        raise StanceMoEError(f"The name {path.name} does not say a format that can be read. Save it as {FORMATS}.")


def _read_text(handle: TextIO, name: str, suffix: str, expected: Collection[str]) -> Table:
    notices = describe_encoding(handle, name)
    if suffix not in DELIMITED + JSON:  # Dumps are often named for their compression alone.
        suffix = ".jsonl" if handle.read(1000).lstrip().startswith(("{", "[")) else ".csv"
    if suffix in JSON:
        table = read_json(handle, name, lines_only=suffix != ".json")
    else:
        table = read_delimited(handle, name, expected, plain_text=suffix == ".txt")
    table.notices[:0] = notices
    return table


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
    if hasattr(source, "__len__") and hasattr(source, "__getitem__") and getattr(source, "ndim", 1) == 1:
        return read_list(source)
    raise StanceMoEError(
        f"Cannot read a {type(source).__name__}. Pass a path, a datasets.Dataset, a DataFrame or a list of posts."
    )
