"""Finds the files of a stored model, and refuses any that is missing, damaged or from another model."""

import json
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers.utils import cached_file
from transformers.utils.versions import require_version

from .errors import StanceMoEError

FORMAT_VERSION = 2
TRUNK_WEIGHTS, FOLD_WEIGHTS = "trunk.safetensors", "fold.safetensors"
# The copy of this code in a model folder loads, runs and saves. The package adds the card and the uploader.
IN_PACKAGE = __package__ == "stancemoe_hf.model"
NEEDS = "transformers>=5.20"
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token", "subfolder")

require_version(NEEDS, f'Run pip install -U "{NEEDS}" to use this StanceMoE model.')


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StanceMoEError(f"This model is stored in the later format {version}. Upgrade stancemoe_hf.")


def checksum(file: Path) -> str:
    """The CRC-32. That of a JSON file ignores line endings, which git changes on Windows."""
    value = 0
    with file.open("rb") as handle:
        while block := handle.read(1 << 22):
            value = zlib.crc32(block.replace(b"\r", b"") if file.suffix == ".json" else block, value)
    return f"{value:08x}"


class Folder:
    """A model on disk or on the Hub. Given one fold, it is the ensemble around it, and `fold` is that fold's name."""

    def __init__(self, name: str | Path, **options: Any) -> None:
        self.name, self.fold = str(name), None
        self.options = {key: options[key] for key in HUB_OPTIONS if key in options}
        self.config = self.read("config.json")
        if self.config.get("is_fold"):
            inner = Path(options.get("subfolder") or Path(name).resolve())
            if options.get("subfolder"):
                self.options["subfolder"] = "/".join(inner.parts[:-1])
            else:
                self.name = str(inner.parent)
            self.fold, self.config = inner.name, self.read("config.json")
            if f"{self.fold}/config.json" not in self.checksums():
                raise StanceMoEError(f"{name} is a fold, and loads only inside its ensemble. Copy the whole model.")

    def checksums(self, fold: str | None = None) -> dict[str, str]:
        """By file, for the whole model or one fold. Format 1 has a trunk in each fold, and the first serves all."""
        stored = self.config.get("checksums", {})
        own = [file for file in stored if file.startswith(f"{fold}/" if fold else "") and TRUNK_WEIGHTS not in file]
        return {file: stored[file] for file in own + [file for file in stored if TRUNK_WEIGHTS in file][:1]}

    def find(self, file: str) -> Path | None:
        path = cached_file(self.name, file, _raise_exceptions_for_missing_entries=False, **self.options)
        return Path(path) if path else None

    def path(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise StanceMoEError(f"{self.name} lacks {file}. Copy or download the whole model again.")
        return path

    def read(self, file: str) -> dict[str, Any]:
        """A JSON file's contents, which are empty if it is absent."""
        path = self.find(file)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError:
            raise self.damaged(file) from None

    def damaged(self, file: str) -> StanceMoEError:
        return StanceMoEError(f"{file} in {self.name} is damaged or from another model. Copy or download it again.")

    @contextmanager
    def verifying(self, expected: dict[str, str]) -> Iterator[None]:
        """Check files while the block loads them. A wrong one is named in place of any error that it caused."""
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(checksum, [self.path(file) for file in expected])
            try:
                yield
            finally:
                if wrong := [file for file, actual in zip(expected, found, strict=True) if actual != expected[file]]:
                    raise self.damaged(wrong[0]) from None
