"""Predictions for finished windows of posts, kept on disk until a run ends."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..model.errors import StanceMoEError
from ..runtime.files import exclusive, staged
from .scorer import Predictions, Scorer

logger = logging.getLogger(__name__)


def posts_digest(texts: Sequence[str], targets: Sequence[str] | None) -> str:
    """Names all that a model sees of a window."""
    return hashlib.sha256(repr((texts, targets)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class SavedWindows:
    """Predictions are filed under their posts and their scorer, so other input or another model never gets them."""

    folder: Path
    scorer: Scorer

    def finished(self) -> set[str]:
        """The digests of the windows that can be read."""
        digests = {file.stem.partition("-")[2] for file in self.folder.glob(self._file("*").name)}
        if damaged := {digest for digest in digests if self._read(digest) is None}:
            logger.warning(f"{len(damaged)} progress file(s) in {self.folder} are damaged, so their rows are redone.")
        return digests - damaged

    def save(self, digest: str, predictions: Predictions) -> None:
        with staged(self._file(digest)) as scratch, scratch.open("wb") as handle:
            np.savez(handle, *predictions.arrays.values())

    def load(self, digest: str) -> Predictions:
        if (predictions := self._read(digest)) is None:
            raise StanceMoEError("The input changed while it was being labelled. Run the same command again.")
        return predictions

    def _read(self, digest: str) -> Predictions | None:
        try:
            with self._file(digest).open("rb") as handle:
                return Predictions(self.scorer.labels, *np.load(handle).values())
        except (FileNotFoundError, BadZipFile, EOFError, ValueError):
            return None

    def _file(self, digest: str) -> Path:
        return self.folder / f"{hashlib.sha256(self.scorer.fingerprint.encode()).hexdigest()[:16]}-{digest}.npz"


@contextmanager
def windows_towards(output: Path, scorer: Scorer) -> Iterator[SavedWindows]:
    """Hold the right to write `output`. The saved windows are removed only if the block ends well."""
    folder = output.with_name(f".{output.name}.progress")
    folder.mkdir(exist_ok=True)
    with exclusive(folder / "lock", output):
        yield SavedWindows(folder, scorer)
    shutil.rmtree(folder, ignore_errors=True)
