"""The one rule for what may be replaced: a file that we wrote, and that nobody has edited since."""

import hashlib
from contextlib import suppress
from pathlib import Path

from ..model.errors import StanceMoEError


def check_replaceable(path: Path, overwrite: bool) -> None:
    if not overwrite and path.is_file() and path.stat().st_size and not is_as_written(path):
        raise StanceMoEError(
            f"{path} exists, and stancemoe did not write it or it has been edited since. "
            "Choose another name, or pass --overwrite to replace it."
        )


def is_as_written(path: Path) -> bool:
    return _receipt(path).is_file() and _receipt(path).read_bytes() == _digest(path)


def remember(path: Path) -> None:
    """Note that `path` is ours as it stands. Where the cache cannot be written, it counts as the user's."""
    with suppress(OSError):
        _receipt(path).parent.mkdir(parents=True, exist_ok=True)
        _receipt(path).write_bytes(_digest(path))


def _receipt(path: Path) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "stancemoe_hf", "written", hashlib.sha256(bytes(path.resolve())).hexdigest())


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
