"""Bytes to text."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..model.errors import StanceMoEError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # In order of preference. A wider choice misreads short files.
SAMPLE_BYTES = 8_000_000


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file as text, past any byte-order mark and with its line ends as they are."""
    encoding = encoding or _encoding_of(path)
    try:
        handle = path.open(encoding=encoding, newline="")
    except LookupError:
        raise StanceMoEError(f"There is no encoding {encoding!r}. Try --encoding utf-8, utf-16 or cp1252.") from None
    try:
        with handle:
            rewind(handle)
            yield handle
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise StanceMoEError(
            f"{path.name} is not {encoding} text near {near!r}. Name its encoding with --encoding, such as cp1252."
        ) from None


def rewind(handle: TextIO) -> TextIO:
    handle.seek(0)
    if handle.read(1) != "\ufeff":
        handle.seek(0)
    return handle


def _encoding_of(path: Path) -> str:
    from charset_normalizer import from_bytes

    with path.open("rb") as handle:
        sample = bytearray(handle.read(SAMPLE_BYTES))
        while sample[-1:] >= b"\x80" and (more := handle.read(2)):  # End the sample on a whole character.
            sample += more
    # Posts are messy by nature, so no encoding is ruled out for how its text looks.
    matches = from_bytes(bytes(sample), cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in ENCODINGS if name in possible), ENCODINGS[0])
