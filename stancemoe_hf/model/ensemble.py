"""The folds of a run as one model: their logits averaged by weight, and their trunk held and run once."""

import copy
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.dynamic_module_utils import custom_object_save
from transformers.utils import cached_file

from .checkpoint import HUB_OPTIONS, WEIGHTS, StanceMoEOutput, StanceMoEPreTrainedModel
from .configuration_stancemoe import StanceMoEConfig, StanceMoEEnsembleConfig
from .errors import StanceMoEError
from .integrity import checksums
from .modeling_stancemoe import OWN_SHARD, SHARD_INDEX, TRUNK_SHARD, StanceMoEForSequenceClassification
from .tokenization_stancemoe import StanceMoETokenizer
from .trunk import splits_exactly


class StanceMoEEnsemble(StanceMoEPreTrainedModel):
    """Stored as `fold-0/`, `fold-1/`, … under a config that lists their weights. A fold of weight 0 is not run."""

    config_class = StanceMoEEnsembleConfig

    def __init__(self, config: StanceMoEEnsembleConfig, folds: Sequence[StanceMoEForSequenceClassification]) -> None:
        super().__init__(config)
        self.folds: Any = nn.ModuleList(folds)
        self.shares_trunk = bool(config.frozen_layers) and splits_exactly(folds[0].encoder, config.frozen_layers)
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        output_gate_weights: bool = False,
        output_fold_logits: bool = False,
        return_dict: bool | None = None,
    ) -> Any:
        inputs = (input_ids, torch.ones_like(input_ids) if attention_mask is None else attention_mask, token_type_ids)
        shared = {
            "masks": self.folds[0].find_markers(self.folds[0].pairs(*inputs)),
            "trunk_states": self.folds[0].run_trunk(*inputs) if self.shares_trunk else None,
        }
        used = [(fold, weight) for fold, weight in zip(self.folds, self.config.fold_weights, strict=True) if weight]
        outputs = [fold(*inputs, output_gate_weights=output_gate_weights, **shared) for fold, _ in used]
        total = sum(self.config.fold_weights)
        averages: dict[str, Any] = {
            name: sum(weight / total * output[name] for (_, weight), output in zip(used, outputs, strict=True))
            for name in outputs[0]
        }
        output = StanceMoEOutput(
            loss=None if labels is None else nn.functional.cross_entropy(averages["logits"], labels),
            fold_logits=torch.stack([output.logits for output in outputs], 1) if output_fold_logits else None,
            **averages,
        )
        return output.to_tuple() if return_dict is False else output

    @classmethod
    def from_pretrained(
        cls, name: str | Path, *, config: Any = None, with_tokenizer: bool = True, **kwargs: Any
    ) -> Any:
        wants_report = kwargs.pop("output_loading_info", False)
        where = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
        config = copy.deepcopy(config) or cls.config_class.from_pretrained(name, **where)
        config.name_or_path = str(name)
        verify(name, config, **where)
        if config._attn_implementation:  # the config absorbs this keyword before it gets here
            kwargs["attn_implementation"] = config._attn_implementation
        folds: list[Any] = []
        for index in range(len(config.fold_weights)):
            kwargs["subfolder"] = Path(where.get("subfolder") or "", f"fold-{index}").as_posix()
            fold = StanceMoEForSequenceClassification.from_pretrained(name, with_tokenizer=False, **kwargs)
            if folds:
                fold.load_state_dict(folds[0].trunk_parameters(), strict=False, assign=True)
            folds.append(fold)
        model = cls(config, folds).eval()
        tokenizer = StanceMoETokenizer.from_pretrained(name, **where) if with_tokenizer else None
        for part in (model, *folds):
            part.tokenizer = tokenizer
        return (model, {"missing_keys": set(), "unexpected_keys": set()}) if wants_report else model

    def save_pretrained(self, save_directory: str | Path, *, push_to_hub: bool = False, **kwargs: Any) -> None:
        folder = Path(save_directory)
        for index, fold in enumerate(self.folds):
            save_fold(fold, folder / f"fold-{index}", folder / "fold-0" if index else None)
        save_root(self.config, folder)
        self._finish_saving(folder, push_to_hub, kwargs)


def save_fold(model: StanceMoEForSequenceClassification, folder: Path, trunk_from: Path | None = None) -> None:
    """Save a checkpoint that loads alone. Its trunk is a hard link to the one in `trunk_from`, so it takes no room."""
    trunk = {name: parameter.detach() for name, parameter in model.trunk_parameters().items()}
    own = {name: tensor for name, tensor in model.state_dict().items() if name not in trunk}
    shards = dict.fromkeys(trunk, TRUNK_SHARD) | dict.fromkeys(own, OWN_SHARD)
    model.save_pretrained(folder, state_dict=own)
    (folder / "README.md").unlink()
    if not trunk:
        return
    (folder / "model.safetensors").replace(folder / OWN_SHARD)
    (folder / SHARD_INDEX).write_text(json.dumps({"metadata": {}, "weight_map": shards}, indent=2), encoding="utf-8")
    if trunk_from is None:
        save_file(trunk, folder / TRUNK_SHARD, {"format": "pt"})
        shutil.copymode(folder / OWN_SHARD, folder / TRUNK_SHARD)
        return
    try:
        os.link(trunk_from / TRUNK_SHARD, folder / TRUNK_SHARD)
    except OSError:  # memory sticks and some network drives have no links
        shutil.copyfile(trunk_from / TRUNK_SHARD, folder / TRUNK_SHARD)


def save_root(config: StanceMoEEnsembleConfig, folder: Path) -> None:
    """Write the code and the config that make the folds in `folder` one model."""
    folds = [folder / f"fold-{index}" for index in range(len(config.fold_weights))]
    files = [file for fold in folds for file in sorted(fold.glob(WEIGHTS))]
    config.checksums = dict(zip((file.relative_to(folder).as_posix() for file in files), checksums(files), strict=True))
    config.architectures = [StanceMoEEnsemble.__name__]
    custom_object_save(StanceMoEEnsemble, folder)
    config.auto_map = {StanceMoEEnsemble._auto_class: f"ensemble.{StanceMoEEnsemble.__name__}"}
    config.save_pretrained(folder)


def verify(name: str | Path, config: StanceMoEEnsembleConfig, **where: Any) -> None:
    """Refuse a fold that is missing, damaged or from another run: any of them would still give plausible scores."""
    wanted = [*(f"fold-{index}/config.json" for index in range(len(config.fold_weights))), *config.checksums]
    wanted += ["tokenizer.json", "tokenizer_config.json"]
    files = {file: cached_file(name, file, _raise_exceptions_for_missing_entries=False, **where) for file in wanted}
    if missing := [file for file, path in files.items() if path is None]:
        raise StanceMoEError(f"{name} lacks {missing[0]}. Copy or download the whole model again.")
    found = checksums([Path(files[file]) for file in config.checksums])
    for (file, expected), actual in zip(config.checksums.items(), found, strict=True):
        if actual != expected:
            raise StanceMoEError(f"{file} in {name} is damaged or belongs to another model. Copy or download it again.")


def _register() -> None:
    for model in (StanceMoEForSequenceClassification, StanceMoEEnsemble):
        config: type[StanceMoEConfig] = model.config_class
        AutoConfig.register(config.model_type, config, exist_ok=True)
        AutoModelForSequenceClassification.register(config, model, exist_ok=True)
        AutoTokenizer.register(config, StanceMoETokenizer, exist_ok=True)


# A copy of this file inside a model folder must not answer for other folders, which bring their own code.
if __package__ == "stancemoe_hf.model":
    _register()
