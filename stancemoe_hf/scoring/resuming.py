"""Finished windows, kept beside the output until it is written."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..model.errors import StanceMoEError
from ..runtime.files import exclusive, write_array


@dataclass(frozen=True)
class SavedWindows:
    """A result is filed under its posts and its model, so other input or another model can never be given it."""

    folder: Path
    model: str

    def finished(self) -> set[str]:
        return {file.stem.removeprefix(f"{self.model}-") for file in self.folder.glob(f"{self.model}-*.npy")}

    def save(self, digest: str, result: np.ndarray) -> None:
        write_array(self._file(digest), result)

    def load(self, digest: str) -> np.ndarray:
        if not self._file(digest).exists():
            raise StanceMoEError("The input changed while it was being labelled. Run the same command again.")
        return np.load(self._file(digest))

    def _file(self, digest: str) -> Path:
        return self.folder / f"{self.model}-{digest}.npy"


@contextmanager
def windows_towards(output: Path, fingerprint: str) -> Iterator[SavedWindows]:
    """Hold the right to write `output`. The saved windows are removed only if the block ends well."""
    folder = output.with_name(f".{output.name}.progress")
    folder.mkdir(exist_ok=True)
    with exclusive(folder / "lock", output):
        yield SavedWindows(folder, fingerprint[:16])
    shutil.rmtree(folder, ignore_errors=True)
