"""Sharing a model on the Hugging Face Hub: from the command, from a model and from a pipeline, all alike."""

import functools
import logging
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, get_token, snapshot_download
from huggingface_hub.errors import HFValidationError
from transformers import Pipeline, TextClassificationPipeline
from transformers.dynamic_module_utils import get_relative_import_files

from ..model.checkpoint import StanceMoEPreTrainedModel
from ..model.ensemble import StanceMoEEnsemble
from ..model.errors import StanceMoEError
from ..model.integrity import Folder, checksum
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.files import holds_json, read_json
from .card import model_card
from .hub_card import card_files
from .locating import read_config

logger = logging.getLogger(__name__)

GRAPH = re.compile(r"onnx/(check\.json|model\w*\.onnx(_data)?)")
PART = re.compile(r"(fold-\d+/)?((tokenizer_)?config\.json|tokenizer\.json|(model|fold|trunk)[-\w]*\.safetensors.*)")
OF_THE_FILES = ("checksums", "format_version", "transformers_version", "auto_map", "question", "_name_or_path")


def push(model: str | Path, repo: str, *, public: bool = False, token: str | None = None) -> str:
    """Upload a model folder without its run record, and return the commit's address."""
    if not (folder := Path(model).expanduser()).is_dir():
        raise StanceMoEError(f"There is no folder {model}. Name the folder that training wrote.")
    stored = read_config(str(folder))
    kind = StanceMoEEnsemble if "fold_weights" in stored else StanceMoEForSequenceClassification
    loaded = kind.from_pretrained(folder)  # which verifies it
    if stored.get("is_fold"):
        return str(push_model(loaded, repo, private=not public, token=token))
    return str(_upload(loaded, folder, repo, private=not public, token=token))


def push_model(
    model: StanceMoEPreTrainedModel, repo: str, *, max_shard_size: int | str | None = None, **options: Any
) -> CommitInfo:
    """A model that is still as it was loaded goes up as it is stored, with its own card and graphs."""
    stored, source = _as_stored(model, options.get("token")) or (None, None)
    if stored and source and _settings(stored) == _settings(model):
        return _upload(model, source, repo, **options)
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(folder := Path(scratch))
        if source and (source / "onnx").is_dir():  # other settings, but the weights that the graphs were made from
            shutil.copytree(source / "onnx", folder / "onnx")
            if _wrong_in_graphs(folder):
                shutil.rmtree(folder / "onnx")
                logger.warning("The ONNX graphs do not match the model as it is now. `stancemoe compact` renews them.")
        return _upload(model, folder, repo, **options)


@functools.cache
def route_pipeline_pushes() -> None:
    """A pipeline would create a public repo and blank the card, and has no hook. Other models' are left as they are."""
    stock_push = TextClassificationPipeline.push_to_hub

    @functools.wraps(stock_push)
    def push_to_hub(pipeline: Pipeline, *args: Any, **kwargs: Any) -> Any:
        if isinstance(pipeline.model, StanceMoEPreTrainedModel):
            return pipeline.model.push_to_hub(*args, **kwargs)
        return stock_push(pipeline, *args, **kwargs)

    TextClassificationPipeline.push_to_hub = push_to_hub


def shared_files(folder: Path) -> list[Path]:
    """All that leaves the machine, besides the card."""
    config = read_json(folder / "config.json")
    entries = [folder / f"{name.partition('.')[0]}.py" for name in config["auto_map"].values()]
    code = {Path(file).name for entry in entries for file in (entry, *get_relative_import_files(entry))}
    names = [file.relative_to(folder).as_posix() for depth in ("*", "*/*") for file in sorted(folder.glob(depth))]
    own = {name for name in _model_files(names, config) if not name.endswith(".py") or Path(name).name in code}
    return [folder / name for name in sorted(own | code)]


def _model_files(names: Iterable[str], config: dict[str, Any]) -> set[str]:
    """Those of `names` that are part of the model with that config, but for the code at its root."""
    folds = {f"fold-{fold}" for fold in range(len(config.get("fold_weights", [])))}

    def belongs(name: str) -> bool:
        parent = name.rpartition("/")[0]
        if name.endswith(".safetensors") and config.get("checksums"):
            return name in config["checksums"]
        if parent:
            return bool(PART.fullmatch(name) or name.endswith(".py") if parent in folds else GRAPH.fullmatch(name))
        return bool(PART.fullmatch(name))

    return set(filter(belongs, names))


def _as_stored(
    model: StanceMoEPreTrainedModel, token: str | bool | None
) -> tuple[StanceMoEPreTrainedModel, Path] | None:
    """What `model` was loaded from and its folder, if that still holds the same weights."""
    name = model.config.name_or_path
    try:
        source = Folder(name, token=token) if name else None
        if not source or source.fold or source.config.get("model_type") != model.config.model_type:
            return None
        stored = type(model).from_pretrained(name, token=token)
    except (OSError, ValueError):  # it has been moved, damaged or made unreachable since
        return None
    ours, theirs = model.state_dict(), stored.state_dict()
    if ours.keys() != theirs.keys() or not all(x.is_meta or x.cpu().equal(theirs[key]) for key, x in ours.items()):
        if source.find("onnx/check.json"):
            logger.warning("The weights have changed, so the ONNX graphs stay behind. `stancemoe compact` renews them.")
        return None
    if Path(name).is_dir():
        return stored, Path(name)
    revision = source.path("config.json").parent.name
    files = HfApi(token=token).list_repo_files(name, revision=revision)
    wanted = [*_model_files(files, source.config), "*.py", "README.md"]
    return stored, Path(snapshot_download(name, revision=revision, token=token, allow_patterns=wanted))


def _settings(model: StanceMoEPreTrainedModel) -> tuple[object, ...]:
    config = {key: value for key, value in model.config.to_dict().items() if key not in OF_THE_FILES}
    tokenizer = model.tokenizer
    return config, tokenizer and (tokenizer.question, tokenizer.model_max_length, len(tokenizer))


def _wrong_in_graphs(folder: Path) -> str | None:
    """The first file that is not the one on which the graphs were checked."""
    expected = Folder(folder).read("onnx/check.json").get("checksums", {})
    return next((x for x in expected if not (folder / x).is_file() or checksum(folder / x) != expected[x]), None)


def _upload(
    model: StanceMoEPreTrainedModel,
    folder: Path,
    repo: str,
    *,
    private: bool,
    token: str | bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
    tags: list[str] | None = None,
    **commit_options: Any,
) -> CommitInfo:
    """Make the repo hold the model in `folder` in one commit, which also removes what is left of an earlier one."""
    if wrong := _wrong_in_graphs(folder):
        raise StanceMoEError(f"{wrong} in {folder} is damaged, or the graphs are old. `stancemoe compact` renews them.")
    api = HfApi(token=token)
    repo = _open_repo(api, repo, private, revision)
    held = api.list_repo_files(repo, revision=revision)
    theirs = {
        x: Path(api.hf_hub_download(repo, x, revision=revision)) for x in ("config.json", "README.md") if x in held
    }
    earlier = _earlier_model(repo, theirs.get("config.json"))
    files: dict[str, Any] = {file.relative_to(folder).as_posix(): file for file in shared_files(folder)}
    ours, readme = folder / "README.md", theirs.get("README.md")
    card = ours.read_text(encoding="utf-8") if ours.exists() else model_card(model.config)
    files |= card_files(card, readme.read_text(encoding="utf-8") if readme else None, repo, tags or [])
    stale = _model_files(held, earlier) - files.keys() if earlier else set()
    if earlier.get("checksums") and earlier["checksums"] == read_json(folder / "config.json").get("checksums"):
        stale = {name for name in stale if not GRAPH.fullmatch(name)}  # they were made from these same weights
    operations: list[Any] = [CommitOperationAdd(*item) for item in files.items()]
    operations += map(CommitOperationDelete, sorted(stale))
    return api.create_commit(
        repo, operations, commit_message=commit_message or "Upload model", revision=revision, **commit_options
    )


def _open_repo(api: HfApi, repo: str, private: bool, revision: str | None) -> str:
    """Create the repo if need be, and return its full name. One that exists keeps its visibility."""
    if not (api.token or get_token()):
        raise StanceMoEError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    try:
        repo = api.create_repo(repo, private=private, exist_ok=True).repo_id
        is_private = api.model_info(repo).private
    except HFValidationError:
        raise StanceMoEError(f"{repo!r} is not a repo name. Give one such as your-name/my-model.") from None
    if private and not is_private:
        raise StanceMoEError(f"{repo} exists and is public. Choose another name, or pass --public (private=False).")
    if is_private and not private:
        logger.warning("%s was private already, and stays so. Change that in its settings on the Hub.", repo)
    if revision and not revision.startswith("refs/pr"):
        api.create_branch(repo, branch=revision, exist_ok=True)
    return repo


def _earlier_model(repo: str, config: Path | None) -> dict[str, Any]:
    """The config of the StanceMoE model that the repo holds. Any other model's files would be overwritten."""
    if config is None:
        return {}
    if not holds_json(config, "model_type") or not (stored := read_json(config))["model_type"].startswith("stancemoe"):
        raise StanceMoEError(f"{repo} holds another kind of model, which would be overwritten. Choose another name.")
    return stored
