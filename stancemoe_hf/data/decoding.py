"""Bytes to text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..model.errors import StanceMoEError
from .compression import open_bytes

# What spreadsheets save in. A wider choice misreads short files.
ENCODINGS = ["utf-16", "utf-32", "mac-roman", "cp874", "cp932", "cp949", "gb18030", "big5"]
ENCODINGS += [f"cp{number}" for number in range(1250, 1257)]
SAMPLE_BYTES = 8_000_000


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file as text, past any byte-order mark and with its line ends as they are."""
    name = encoding or _encoding_of(path)
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise StanceMoEError(f"There is no encoding {name!r}. Try --encoding utf-8, utf-16 or cp1252.") from None
    try:
        with _decoded(path, name) as handle:
            yield rewind(handle)
    except UnicodeError as error:
        if "BOM" in str(error):
            message = f"lacks the mark that {name} begins with. Try --encoding {name}-le."
        elif isinstance(error, UnicodeDecodeError):
            message = (
                f"{_first_damage(path, name)}\nRetype or remove that, or if the file is in another "
                "encoding, name it with --encoding, such as cp1252."
            )
        else:
            raise
        raise StanceMoEError(f"{path.name} {message}") from None


def rewind(handle: TextIO) -> TextIO:
    handle.seek(0)
    if handle.read(1) != "\ufeff":
        handle.seek(0)
    return handle


def describe_encoding(handle: TextIO, name: str) -> list[str]:
    """A notice of any encoding but UTF-8, with a piece of the text by which to judge it."""
    if codecs.lookup(handle.encoding).name.startswith("utf-8"):
        return []
    word = next((word for word in rewind(handle).read(SAMPLE_BYTES // 8).split() if not word.isascii()), None)
    rewind(handle)
    example = f", which gives words such as {word[:40]!r}" if word else ""
    return [f"{name} is read as {handle.encoding}{example}. If that is wrong, name its encoding with --encoding."]


def _decoded(path: Path, encoding: str, errors: str = "strict") -> TextIO:
    return io.TextIOWrapper(open_bytes(path), encoding, errors, newline="")


def _first_damage(path: Path, encoding: str) -> str:
    with _decoded(path, encoding, "replace") as marked, _decoded(path, encoding, "ignore") as without:
        try:
            for number, line in enumerate(marked, 1):
                if line != without.readline():
                    at = line.index("\ufffd")
                    near = line[max(at - 20, 0) : at + 20].strip()
                    return f"line {number} has a byte that is not {encoding} text, shown here as \ufffd: {near!r}."
        except UnicodeError:
            pass
    return f"is not {encoding} text."


def _encoding_of(path: Path) -> str:
    with open_bytes(path) as handle:
        sample = handle.read(SAMPLE_BYTES)
    # Other encodings seldom form UTF-8 characters by chance. A damaged byte among them must not garble them all.
    text = codecs.utf_8_decode(sample, "surrogateescape")[0]
    whole = len(text.encode(errors="ignore").decode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if 3 * (len(text) - whole) <= 2 * beyond_ascii:
        return "utf-8"

    from chardet import detect_all

    guesses = detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=ENCODINGS, compat_names=False
    )
    lead = 1 + 4 / beyond_ascii  # A handful of accents says little, and Windows-1252 is by far the commonest.
    best = max(guesses, key=lambda guess: guess["confidence"] * (lead if guess["encoding"] == "cp1252" else 1))
    return best["encoding"] or "utf-8"
