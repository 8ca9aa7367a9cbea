"""Compressed files, unpacked as they are read."""

import bz2
import gzip
import io
import lzma
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from ..model.errors import StanceMoEError


def _open_zstandard(path: Path) -> io.BufferedIOBase:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # Reddit's dumps are packed with a window of 2 GB, which is refused by default.
    return zstd.ZstdFile(path, options={zstd.DecompressionParameter.window_log_max: 31})


OPENERS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
    ".zst": _open_zstandard,
}


def open_bytes(path: Path) -> BinaryIO:
    opener = OPENERS.get(path.suffix.lower())
    return io.BufferedReader(_Unpacking(opener(path), path.name), 1 << 16) if opener else path.open("rb")


class _Unpacking(io.RawIOBase):
    """Names the file when it proves damaged, which each library reports in errors of its own."""

    def __init__(self, stream: io.BufferedIOBase, name: str) -> None:
        self.stream, self.name = stream, name

    def readinto(self, buffer: Any) -> int:
        try:
            return self.stream.readinto(buffer)
        except Exception as error:
            raise StanceMoEError(f"{self.name} is cut short or damaged ({error}). Get the file again.") from None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.stream.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self.stream.close()
        super().close()
