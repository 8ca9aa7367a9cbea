"""What the package adds to the model's `extended` methods. Each hook is given the method, and then its arguments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from safetensors import SafetensorError
from transformers import AutoModelForSequenceClassification
from transformers.utils import logging

from ..model.checkpoint import StanceMoEPreTrainedModel
from ..model.configuration_stancemoe import StanceMoEConfig, StanceMoEEnsembleConfig
from ..model.ensemble import StanceMoEEnsemble
from ..model.errors import StanceMoEError
from ..model.integrity import Folder
from . import registration  # noqa: F401 (the command does not run the package's __init__)
from .hub import push_model, route_pipeline_pushes


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """transformers draws a bar for each checkpoint that it reads or writes, which would be one for every fold."""
    previous = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


@no_progress_bars()
def from_pretrained(load: Callable[..., Any], cls: type, name: str | Path, **kwargs: Any) -> Any:
    """In the package, a class may be given any folder: one of the other class, of format 1, or of another model."""
    folder = Folder(name, **kwargs)
    kind = StanceMoEConfig.model_type if folder.fold else folder.config.get("model_type")
    if kind not in (StanceMoEConfig.model_type, StanceMoEEnsembleConfig.model_type):
        raise StanceMoEError(f"{name} is not a StanceMoE model. To build one on it, call from_encoder.")
    if kind == StanceMoEEnsembleConfig.model_type and not issubclass(cls, StanceMoEEnsemble):
        return AutoModelForSequenceClassification.from_pretrained(name, **kwargs)
    if kind == StanceMoEConfig.model_type and issubclass(cls, StanceMoEEnsemble):
        raise StanceMoEError(f"{name} is not an ensemble. Load it with AutoModelForSequenceClassification.")
    if folder.config.get("format_version", 1) == 1:
        folder.read("model.safetensors.index.json")  # no checksum would name it if it is cut
    try:
        model = load(cls, name, **kwargs)
    except SafetensorError as error:  # a single model of format 1 has no checksums
        raise StanceMoEError(f"The weights in {name} are damaged ({error}). Copy them again.") from None
    route_pipeline_pushes()
    return model


@no_progress_bars()
def write_files(write: Callable[..., None], model: StanceMoEPreTrainedModel, folder: Path, **kwargs: Any) -> None:
    from .folder import finish_saving  # loading need not wait for the run record's imports

    write(model, folder, **kwargs)
    finish_saving(model, folder)


def push_to_hub(
    _: Callable[..., Any], model: StanceMoEPreTrainedModel, repo_id: str, *, private: bool | None = None, **options: Any
) -> CommitInfo:
    """Our uploader takes the place of the stock one."""
    return push_model(model, repo_id, private=private is not False, **options)
