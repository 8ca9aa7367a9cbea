"""Loading and saving, which a single model and an ensemble have in common."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.dynamic_module_utils import custom_object_save

from .configuration_stancemoe import StanceMoEConfig
from .errors import StanceMoEError
from .integrity import FORMAT_VERSION, IN_PACKAGE, Folder, checksum
from .relay import Relay
from .tokenization_stancemoe import StanceMoETokenizer

# Otherwise transformers fetches and runs compiled code from the Hub once a model is on a GPU, and fails offline.
NO_HUB_KERNELS = {"use_kernels": False}


def extended(method: Callable[..., Any]) -> Callable[..., Any]:
    """In the package, the method and its arguments are handed to the function of the same name in `store.hooks`."""

    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(import_module("stancemoe_hf.store.hooks"), method.__name__)(method, *args, **kwargs)

    return call if IN_PACKAGE else method


class StanceMoEPreTrainedModel(PreTrainedModel):
    """Keeps its tokenizer, so that a saved folder is whole. An ensemble has its own `read_files` and `write_files`."""

    _auto_class = "AutoModelForSequenceClassification"
    _supports_sdpa = supports_gradient_checkpointing = True
    accepts_loss_kwargs = False  # the loss is a plain mean, which Trainer must scale itself
    tokenizer: StanceMoETokenizer | None = None

    @classmethod
    @extended
    def from_pretrained(cls, name: str | Path, *, with_tokenizer: bool = True, **kwargs: Any) -> Any:
        """As in transformers, except that a damaged file or a missing tensor is an error."""
        folder, wants_report = Folder(name, **kwargs), kwargs.pop("output_loading_info", False)
        with folder.verifying(folder.checksums(folder.fold)):
            tokenizer = StanceMoETokenizer.from_pretrained(folder.name, **folder.options) if with_tokenizer else None
            model = cls.read_fold(folder, folder.fold, **kwargs) if folder.fold else cls.read_files(folder, **kwargs)
        for part in (model, *getattr(model, "folds", ())):
            part.tokenizer = tokenizer
        return (model, {"missing_keys": set(), "unexpected_keys": set()}) if wants_report else model

    @classmethod
    def read_files(cls, folder: Folder, **kwargs: Any) -> Any:
        name = None if kwargs.get("state_dict") else folder.name  # a fold brings its tensors
        model, report = super().from_pretrained(name, output_loading_info=True, **NO_HUB_KERNELS | kwargs)
        if missing := sorted(report["missing_keys"]):
            raise StanceMoEError(f"{folder.name} lacks {len(missing)} tensors, such as {missing[0]}. Copy it again.")
        return model

    @classmethod
    def read_fold(cls, folder: Folder, fold: str, sibling: PreTrainedModel | None = None, **kwargs: Any) -> Any:
        """One of an ensemble's folds. It shares the trunk of a `sibling`, unless that is offloaded or quantised."""
        config = kwargs.pop("config", None) or cls.config_class(**folder.read(f"{fold}/config.json"))
        kwargs.setdefault("attn_implementation", config._attn_implementation)  # a config absorbs this keyword
        temperature = config.logit_temperature or folder.config["logit_temperature"]
        config = config.of_one_fold(is_fold=False, logit_temperature=temperature)
        held = sibling.trunk_parameters() if sibling else {}
        shared = {name: x for name, x in held.items() if type(x) is nn.Parameter and not x.is_meta}
        files = [file for file in folder.checksums(fold) if file.endswith(".safetensors")]
        tensors = {name: x for file in files for name, x in load_file(folder.path(file)).items()} | shared
        if kwargs.get("offload_folder"):
            kwargs["offload_folder"] = str(Path(kwargs["offload_folder"], fold))
        model = cls.read_files(folder, config=config, state_dict=tensors, **kwargs)
        model.load_state_dict(shared, strict=False, assign=True)
        return model

    def save_pretrained(self, save_directory: str | Path, *, push_to_hub: bool = False, **kwargs: Any) -> None:
        if kwargs.get("is_main_process", True):
            self.write_files(folder := Path(save_directory), **kwargs)
            if push_to_hub:
                repo = kwargs.get("repo_id", folder.name)
                self.push_to_hub(repo, private=kwargs.get("private"), token=kwargs.get("token"))

    @extended
    def write_files(self, folder: Path, **kwargs: Any) -> None:
        tensors = {name: halved(x) for name, x in (kwargs.pop("state_dict", None) or self.state_dict()).items()}
        # Trainer reloads its best checkpoint by the model's own tensor names, not by the encoder's original ones.
        super().save_pretrained(folder, state_dict=tensors, **{"save_original_format": False, **kwargs})
        files = list(folder.glob("model.safetensors")) or list(folder.glob("model*.safetensors*"))
        seal(self.config, self.tokenizer, folder, files)

    @extended
    def push_to_hub(self, repo_id: str, *, private: bool | None = None, **options: Any) -> Any:
        """Upload the whole model. A new repo is private unless `private=False`."""
        api, private = HfApi(token=options.get("token")), private is not False
        if private and not api.model_info(api.create_repo(repo_id, private=True, exist_ok=True).repo_id).private:
            raise StanceMoEError(f"{repo_id} exists and is public. Choose another name, or pass private=False.")
        return super().push_to_hub(repo_id, private=private, **options)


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
