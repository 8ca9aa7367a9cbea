"""Writing so that a kill at any moment leaves either the old state or the new one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..model.errors import StanceMoEError

UNFINISHED = ".unfinished"


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `path` only if the block ends well."""
    scratch = path.with_name(f".{path.name}{UNFINISHED}")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(scratch)
    try:
        yield scratch
        for file in [scratch, *scratch.rglob("*")]:
            if file.is_file():
                with file.open("r+b") as handle:
                    os.fsync(handle.fileno())
        if scratch.is_dir():
            remove(path)
        scratch.replace(path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with staged(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def write_array(path: Path, array: Any) -> None:
    import numpy as np  # --help imports this module

    with staged(path) as scratch, scratch.open("wb") as handle:
        np.save(handle, array)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        raise StanceMoEError(
            f"{path} is damaged or cut short. Copy it again, or repeat the command that wrote it."
        ) from None


def holds_json(path: Path, key: str) -> bool:
    """Whether `path` is a whole JSON object with that key."""
    try:
        return key in read_json(path)
    except (OSError, ValueError, TypeError):
        return False


@contextmanager
def exclusive(lock_file: Path, what: Path) -> Iterator[None]:
    """Refuse a second writer of `what`. The system drops the lock when its holder dies."""
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise StanceMoEError(f"Another run is writing to {what}. Wait for it, or choose another --output.") from None
    try:
        yield
    finally:
        lock.release()
