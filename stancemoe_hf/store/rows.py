"""A run's rows on disk. Labels and fingerprints go with the model; the posts stay in the user's data directory."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
from platformdirs import user_data_path

from ..data import Columns, Posts
from ..data.duplicates import Fingerprint, fingerprint
from ..data.labelled import LabelledData
from ..model.errors import StanceMoEError
from ..runtime.files import read_json, write_json, write_text

logger = logging.getLogger(__name__)

PARTS = ("train", "test")
NO_POSTS = (
    "A model folder holds no posts, and this model's are not stored on this computer. To store them, repeat the "
    "command that made the model, with the same files and with this folder as --output: nothing is trained again."
)


class AbsentPosts(Posts):
    """Rows whose texts are not on this computer. Groups and coders are numbers, and reading `texts` is an error."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self._saved, self.fingerprints = saved, [Fingerprint(*one) for one in saved["fingerprints"]]
        self.labels, self.targets, self.groups = saved["labels"], saved["targets"], saved["groups"]
        self.origins, self.skipped, self.columns = saved["origins"], saved["skipped"], Columns(**saved["columns"])
        self.votes = saved["votes"]

    @property
    def texts(self) -> list[str]:  # type: ignore[override]
        raise StanceMoEError(NO_POSTS)

    def __len__(self) -> int:
        return len(self.origins)

    def __repr__(self) -> str:
        return f"AbsentPosts({len(self)} rows)"

    def take(self, indices: Iterable[int]) -> "AbsentPosts":
        rows, saved = list(indices), self._saved
        by_row = [name for name in ("fingerprints", "labels", "targets", "groups", "votes", "origins") if saved[name]]
        return AbsentPosts(saved | {name: [saved[name][row] for row in rows] for name in by_row})


def fingerprints(posts: Posts) -> list[Fingerprint]:
    return posts.fingerprints if isinstance(posts, AbsentPosts) else [fingerprint(text) for text in posts.texts]


def data_directory() -> Path:
    return user_data_path("stancemoe_hf", appauthor=False)


def posts_folder() -> Path:
    return data_directory() / "posts"


def save_rows(data: LabelledData, folder: Path) -> None:
    parts = {"train": data.posts, "test": data.test}
    private = json.dumps({name: posts and asdict(posts) for name, posts in parts.items()}).encode()
    name = f"{hashlib.sha256(private).hexdigest()[:32]}.json"
    try:
        _store(private, posts_folder() / name)
    except OSError as error:
        logger.warning(f"Cannot store the posts in {posts_folder()} ({error.strerror}), so reports will show none.")
    public = {part: posts and _without_posts(posts) for part, posts in parts.items()}
    write_text(folder / "rows.json", json.dumps({"labels": data.labels, "posts_file": name} | public))
    write_json(folder / "folds.json", data.folds.tolist())


def load_rows(folder: Path, version: int) -> LabelledData:
    saved = read_json(folder / ("posts.json" if version == 1 else "rows.json"))
    whole = saved if version == 1 else _stored(posts_folder() / Path(saved["posts_file"]).name)
    train, test = (saved[part] and (_posts(whole[part]) if whole else AbsentPosts(saved[part])) for part in PARTS)
    return LabelledData(saved["labels"], train, np.array(read_json(folder / "folds.json")), test)


def _without_posts(posts: Posts) -> dict[str, Any]:
    numbers: dict[str, str] = {}

    def number(name: str) -> str:
        return numbers.setdefault(name, str(len(numbers)))

    return {
        "fingerprints": fingerprints(posts),
        "labels": posts.labels,
        "targets": posts.targets,
        "groups": posts.groups and list(map(number, posts.groups)),
        "votes": posts.votes and [{number(coder): label for coder, label in votes.items()} for votes in posts.votes],
        "origins": posts.origins,
        "skipped": posts.skipped,
        "columns": asdict(replace(posts.columns, label=None) if posts.votes else posts.columns),  # coders' names
    }


def _posts(saved: dict[str, Any]) -> Posts:
    return replace(Posts(**saved), columns=Columns(**saved["columns"]))


def _store(content: bytes, path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file is its owner's alone, and two runs on the same posts cannot meet in it.
    with NamedTemporaryFile(dir=path.parent, delete=False) as scratch:
        scratch.write(content)
    Path(scratch.name).replace(path)


def _stored(path: Path) -> dict[str, Any] | None:
    try:
        return read_json(path)
    except OSError:
        return None
