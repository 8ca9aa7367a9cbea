"""What a single model and an ensemble have in common: their output, and leaving a whole folder when they are saved."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.dynamic_module_utils import custom_object_save
from transformers.utils import ModelOutput, logging

from .configuration_stancemoe import StanceMoEConfig
from .integrity import FORMAT_VERSION, IN_PACKAGE, checksum
from .relay import Relay
from .tokenization_stancemoe import StanceMoETokenizer


@dataclass
class StanceMoEOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # (batch, labels)
    gate_weights: Tensor | None = None  # (batch, experts)
    expert_logits: Tensor | None = None  # (batch, experts and any entailment head, labels); they sum to the logits
    fold_logits: Tensor | None = None  # (batch, folds, labels)
    hidden_states: tuple[Tensor, ...] | None = None  # (batch · hypotheses, length, hidden) for each layer


class StanceMoEPreTrainedModel(PreTrainedModel):
    """A model that keeps its tokenizer, so that whatever saves it leaves a folder that the pipeline loads."""

    _auto_class = "AutoModelForSequenceClassification"
    _supports_sdpa = supports_gradient_checkpointing = True
    accepts_loss_kwargs = False  # the loss is a plain mean, which Trainer must scale itself
    tokenizer: StanceMoETokenizer | None = None

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, **options: Any) -> Any:
        """Upload the whole model. A new repo is private unless `private=False`."""
        push = import_module("stancemoe_hf.store.hub").push_model if IN_PACKAGE else PreTrainedModel.push_to_hub
        return push(self, repo_id, private=private is not False, **options)

    def _finish_saving(self, folder: Path, push: bool, options: dict[str, Any]) -> None:
        if IN_PACKAGE:
            import_module("stancemoe_hf.store.folder").finish_saving(self, folder)
        if push:
            repo = options.get("repo_id", folder.name)
            self.push_to_hub(repo, private=options.get("private"), token=options.get("token"))


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """transformers draws a bar for each checkpoint that it reads or writes, which would be one for every fold."""
    previous = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


def halved(tensor: Tensor) -> Tensor:
    """In float16 if that loses nothing, as for the frozen weights of an encoder that was published so."""
    exact = tensor.dtype == torch.float32 and not tensor.is_meta and tensor.half().float().equal(tensor)
    return tensor.half() if exact else tensor


def seal(config: StanceMoEConfig, tokenizer: StanceMoETokenizer | None, folder: Path, files: list[Path]) -> None:
    """Save the tokenizer and, last of all, the config that vouches for it and for `files`."""
    if tokenizer is not None:
        tokenizer.save_pretrained(folder)
        config.question, config.tokenizer_id = asdict(tokenizer.question), tokenizer.init_kwargs.get("tokenizer_id")
    custom_object_save(Relay, folder)
    config.format_version = FORMAT_VERSION
    config.checksums = {file.relative_to(folder).as_posix(): checksum(file) for file in sorted(files)}
    config.save_pretrained(folder)
    for file in files:  # weights are written for their owner only, which a server is not
        shutil.copymode(folder / "config.json", file)
