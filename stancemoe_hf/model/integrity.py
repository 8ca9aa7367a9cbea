"""What shows that a stored model is whole and can be read: its format version and its checksums."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from .errors import StanceMoEError

FORMAT_VERSION = 1


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StanceMoEError(
            f"This model is stored in format {version}, and this code reads up to {FORMAT_VERSION}. "
            "Upgrade stancemoe_hf."
        )


def checksums(files: Sequence[Path]) -> list[str]:
    """The CRC-32 of each file. One that is a link to the same data as an earlier one is not read again."""
    sums: list[str] = []
    for index, file in enumerate(files):
        twins = [sums[earlier] for earlier in range(index) if file.samefile(files[earlier])]
        if twins and file.stat().st_ino:  # some network drives give every file the number 0
            sums.append(twins[0])
            continue
        value = 0
        with file.open("rb") as handle:
            while block := handle.read(1 << 20):
                value = zlib.crc32(block, value)
        sums.append(f"{value:08x}")
    return sums
