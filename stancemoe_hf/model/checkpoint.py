"""What a single model and an ensemble have in common: their output, and going to the Hub whole."""

import functools
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from torch import Tensor
from transformers import PreTrainedModel, TextClassificationPipeline
from transformers.utils import ModelOutput, logging

from .card import MODEL_NAME, model_card
from .errors import StanceMoEError
from .tokenization_stancemoe import StanceMoETokenizer

WEIGHTS = "[!.]*.safetensors"  # on some drives macOS puts a hidden twin beside each file
# Only these leave the machine. The run record, which holds the posts, is not among them.
_MODEL_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS, f"{WEIGHTS}.index.json"]
_CODE = """card checkpoint configuration_stancemoe ensemble entailment errors experts integrity lexicon markers question
modeling_stancemoe tokenization_stancemoe trunk"""
SHARED_FILES = [*_MODEL_FILES, *(f"{module}.py" for module in _CODE.split())]
_GRAPH_FILES = ["onnx/model.onnx", "onnx/model.onnx_data", "onnx/model_int8.onnx", "onnx/check.json"]
_OUR_PLACES = re.compile(r"fold-\d+/[^/]+|[^/]+\.safetensors(\.index\.json)?")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token", "subfolder")


@dataclass
class StanceMoEOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # (batch, labels)
    gate_weights: Tensor | None = None  # (batch, experts)
    expert_logits: Tensor | None = None  # (batch, experts and any entailment head, labels); they sum to the logits
    fold_logits: Tensor | None = None  # (batch, folds, labels)


class StanceMoEPreTrainedModel(PreTrainedModel):
    """A model that keeps its tokenizer, so that whatever saves it leaves a folder that the pipeline loads."""

    _auto_class = "AutoModelForSequenceClassification"
    _supports_sdpa = True
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False  # the loss is a plain mean, which Trainer must scale itself
    tokenizer: StanceMoETokenizer | None = None

    def push_to_hub(
        self, repo_id: str, *, tags: list[str] | None = None, max_shard_size: Any = None, **options: Any
    ) -> Any:
        """Upload the weights, code, tokenizer and card. A new repo is private unless `private=False`."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            (Path(folder) / "README.md").write_text(model_card(self.config, self.tokenizer, tags), encoding="utf-8")
            return upload(Path(folder), repo_id, **options)

    def _finish_saving(self, folder: Path, push: bool, options: dict[str, Any]) -> None:
        for weights in folder.glob(WEIGHTS):  # they are written for their owner only, which a server is not
            shutil.copymode(folder / "config.json", weights)
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(folder)
        if not (card := folder / "README.md").exists():
            card.write_text(model_card(self.config, self.tokenizer), encoding="utf-8")
        if push:
            upload(
                folder, options.get("repo_id", folder.name), private=options.get("private"), token=options.get("token")
            )


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """transformers draws a bar for each checkpoint that it reads or writes, which would be one for every fold."""
    previous = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


def shared_files(folder: Path) -> list[Path]:
    folders = [folder, *sorted(folder.glob("fold-*"))]
    files = [file for parent in folders for pattern in SHARED_FILES for file in sorted(parent.glob(pattern))]
    return files + [folder / name for name in _GRAPH_FILES if (folder / name).exists()]


def upload(
    folder: Path,
    repo_id: str,
    *,
    private: bool | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
    **commit_options: Any,
) -> Any:
    """Make the repo hold this model in one commit, which also removes what is left of an earlier one."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    if private and not api.model_info(repo_id).private:  # a repo that exists keeps its visibility
        raise StanceMoEError(f"{repo_id} exists and is public. Choose another name, or push with --public.")
    if revision and not revision.startswith("refs/pr"):
        api.create_branch(repo_id, branch=revision, exist_ok=True)
    files: dict[str, Any] = {file.relative_to(folder).as_posix(): file for file in shared_files(folder)}
    files["README.md"] = (folder / "README.md").read_text(encoding="utf-8").replace(MODEL_NAME, repo_id).encode()
    old = [name for name in api.list_repo_files(repo_id, revision=revision) if name not in files]
    stale = [name for name in old if name in _GRAPH_FILES or _OUR_PLACES.fullmatch(name)]
    operations: list[Any] = [CommitOperationAdd(*item) for item in files.items()]
    operations += map(CommitOperationDelete, stale)
    return api.create_commit(
        repo_id, operations, commit_message=commit_message or "Upload model", revision=revision, **commit_options
    )


def _let_model_push(stock_push: Any) -> Any:
    """A pipeline's push_to_hub overwrites the saved card with a blank one and offers no hook, so ours step in."""

    @functools.wraps(stock_push)
    def push_to_hub(pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(pipeline.model, StanceMoEPreTrainedModel):
            return pipeline.model.push_to_hub(*args, **kwargs)
        return stock_push(pipeline, *args, **kwargs)

    return push_to_hub


TextClassificationPipeline.push_to_hub = _let_model_push(TextClassificationPipeline.push_to_hub)
