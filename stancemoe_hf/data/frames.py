"""Typed sources: Parquet and Stata files, data sets (on the Hub or in memory), DataFrames and lists."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ..model.errors import StanceMoEError
from .table import Row, Table

HUB_PREFIX = "hf:"
BATCH_ROWS = 1024


def read_parquet(handle: BinaryIO, name: str) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(handle, buffer_size=1 << 20, pre_buffer=False)  # Else a row group is held whole.
    except pa.ArrowException as error:
        raise StanceMoEError(f"{name} is not a readable Parquet file: {error}") from None
    schema, features = file.schema_arrow, {}
    if b"huggingface" in (schema.metadata or {}):
        from datasets import Features

        features = Features.from_arrow_schema(schema)
    return _read_batches(name, schema, file.iter_batches(BATCH_ROWS, use_threads=False), features)


def read_hub(spelling: str) -> Table:
    """Read `hf:NAME`, `hf:NAME:CONFIG` or `hf:NAME:CONFIG:SPLIT`. CONFIG may be empty; the split defaults to train."""
    import datasets
    from datasets.exceptions import DatasetsError

    name, config, split = [*spelling.removeprefix(HUB_PREFIX).split(":", 2), "", ""][:3]
    split = split or "train"
    counted, datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS, False  # telemetry
    try:
        dataset = datasets.load_dataset(name, config or None, split=split, **_exact_csv(name, config or None))
    except (OSError, ValueError, RuntimeError, DatasetsError) as error:
        cause = " ".join(str(error).split())[:400]
        fix = "Download its data files and name those." if "script" in cause else "The form is hf:NAME:CONFIG:SPLIT."
        raise StanceMoEError(f"Could not load {spelling}: {cause}\n{fix}") from None
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counted
    return read_dataset(dataset, spelling)


def _exact_csv(name: str, config: str | None) -> dict[str, Any]:
    """Options that stop `datasets` from taking the label None for a gap, and long ids for fractions."""
    from datasets import Features, Value, load_dataset_builder

    builder = load_dataset_builder(name, config)
    if builder.name != "csv":
        return {}
    features = builder.info.features
    if features is None:
        first = next(iter(builder.as_streaming_dataset().values()))
        features = Features({column: Value("string") for column in next(iter(first), {})})
    return {"features": features, "keep_default_na": False, "na_values": [""]}


def read_stata(path: Path) -> Table:
    """Value labels replace their numbers."""
    import pandas as pd

    try:
        frame = pd.read_stata(path)
    except (ValueError, LookupError, TypeError, OverflowError, struct.error) as error:
        cause = " ".join(str(error).split())[:200]
        raise StanceMoEError(f"{path.name} is not a readable Stata file ({cause}). Export it as CSV.") from None
    return read_frame(frame, path.name)


def read_dataset(dataset: Any, name: str = "Dataset") -> Table:
    batches = dataset.with_format("arrow").iter(BATCH_ROWS)
    return _read_batches(name, dataset.features.arrow_schema, batches, dataset.features)


def read_frame(frame: Any, name: str = "DataFrame") -> Table:
    def rows() -> Iterator[Row]:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS].astype(object)
            for number, values in enumerate(part.where(part.notna(), None).to_numpy().tolist(), start + 1):
                yield Row(number, values)

    plain = {str(key): kind.name for key, kind in frame.dtypes.items() if kind.name in ("int64", "float64", "bool")}
    return Table(name, [str(column) for column in frame.columns], rows(), plain)


def read_list(posts: Any) -> Table:
    """A list, an array, a Series or a data set's column, as a table with the one column `text`."""
    if hasattr(posts, "to_frame"):
        posts = posts.astype(object).where(posts.notna(), None)

    def rows() -> Iterator[Row]:
        for number, post in enumerate(posts.tolist() if hasattr(posts, "tolist") else posts, 1):
            if isinstance(post, dict | list | tuple | bytes | os.PathLike) or isinstance(posts, bytes):
                raise StanceMoEError(
                    "A list must hold the posts themselves. Pass anything else as a DataFrame or one path."
                )
            yield Row(number, [post])

    return Table("list", ["text"], rows())


def _read_batches(name: str, schema: Any, batches: Iterable[Any], features: dict[str, Any]) -> Table:
    class_names = {column: feature.names for column, feature in features.items() if hasattr(feature, "int2str")}

    def values(column: str, array: Any) -> list[Any]:
        if column not in class_names:
            return array.to_pylist()
        # The Hub marks an unlabelled row with -1.
        return [None if index is None or index < 0 else class_names[column][index] for index in array.to_pylist()]

    records = (row for batch in batches for row in zip(*map(values, schema.names, batch.columns), strict=True))
    types = {column.name: column.type for column in schema if column.name not in class_names}
    return Table(name, schema.names, (Row(number, list(row)) for number, row in enumerate(records, 1)), types)
