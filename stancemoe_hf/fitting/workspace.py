"""Claims an output folder for one run, so that running the same command again continues it and nothing else can."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..data.labelled import LabelledData
from ..model.errors import StanceMoEError
from ..runtime.devices import on_main
from ..runtime.files import UNFINISHED, exclusive, holds_json, read_json, remove, write_json, write_text
from ..store.held_out import keep_by_id
from ..store.locating import checksums, model_id
from ..store.rows import save_rows
from ..store.run_record import RECORD_VERSION, has_record
from .recipe import Recipe

LIBRARIES = ("stancemoe_hf", "torch", "transformers", "accelerate", "datasets", "scikit-learn")
LOCK = ".lock"
# What file managers leave in a folder that its owner thinks is empty.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
BEFORE_SETTINGS = {"run", LOCK, f".settings.json{UNFINISHED}"}
# A run that was stopped this early has nothing to lose, so the folder is free for other settings.
BEFORE_ANY_WORK = BEFORE_SETTINGS | {
    ".gitignore",
    "settings.json",
    "rows.json",
    "references.json",
    "posts.json",
    "folds.json",
}


def run_settings(command: str, recipe: Recipe, data: LabelledData, **more: Any) -> dict[str, Any]:
    """All that decides a run's result."""
    rows = [(x.texts, x.labels, x.targets, x.groups, x.votes) for x in (data.posts, data.test) if x is not None]
    rows_and_folds = digest([rows, data.folds.tolist()])
    local = sorted(file for file in Path(recipe.encoder).glob("[!.]*") if file.suffix in (".safetensors", ".bin"))
    weights = {"encoder_weights": checksums(local)} if local else {}
    return {"command": command, "data_hash": rows_and_folds, "recipe": asdict(recipe), **weights, **more}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


@contextmanager
def claim(output: Path, settings: dict[str, Any], data: LabelledData) -> Iterator[Path]:
    """Hold `output` for the block, and yield its record folder with the settings and the rows' labels in it."""
    record = output / "run"

    def take() -> None:
        _refuse_other_contents(output)
        record.mkdir(parents=True, exist_ok=True)
        held.enter_context(exclusive(record / LOCK, output))
        if _holds_more_than(output, BEFORE_ANY_WORK):
            _refuse_other_settings(output, read_json(record / "settings.json"), settings)
        else:
            remove(record / "posts.json")  # where format 1 kept the posts
            remove(record / "references.json")
            versions = {name: version(name) for name in LIBRARIES}
            write_json(record / "settings.json", {"format_version": RECORD_VERSION, **settings, "versions": versions})
        # This keeps the record out of git and out of `hf upload`, which reads only the one at the top.
        if not (ignored := output / ".gitignore").exists():
            write_text(ignored, "run/\n")
        save_rows(data, record)

    with ExitStack() as held:
        on_main(take)
        yield record
        on_main(lambda: keep_by_id(output, model_id(str(output))) if has_record(output) else None)


def _holds_more_than(folder: Path, names: set[str]) -> bool:
    return any(path.name not in names | LITTER for path in folder.rglob("*"))


def _refuse_other_contents(output: Path) -> None:
    settings = output / "run" / "settings.json"
    if holds_json(settings, "data_hash"):
        return
    if settings.is_file() and settings.with_name("folds.json").exists():
        read_json(settings)  # names a file of ours that is damaged
    if output.is_file() or _holds_more_than(output, BEFORE_SETTINGS):
        raise StanceMoEError(f"{output} already holds something else. Choose a new or empty folder for --output.")


def _refuse_other_settings(output: Path, saved: dict[str, Any], settings: dict[str, Any]) -> None:
    if saved["format_version"] != RECORD_VERSION:
        raise StanceMoEError(f"{output} holds a run of another release, which stays as it is. Choose another --output.")
    before, now = ({**x, **x.get("recipe", {}), "recipe": None, "name": None} for x in (saved, settings))
    for key, value in sorted(now.items(), key=lambda item: item[0] == "data_hash"):  # a seed changes the folds too
        if before.get(key) != value:
            change = "other data" if key.endswith("_hash") else f"{key} {before.get(key)!r:.60}, not {value!r:.60}"
            raise StanceMoEError(f"{output} holds a run with {change}. Repeat its command, or choose another --output.")
