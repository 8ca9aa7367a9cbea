"""The folds of a run as one model: their logits averaged by weight, and their trunk stored, held and run once."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers.dynamic_module_utils import custom_object_save

from .checkpoint import StanceMoEPreTrainedModel, extended, halved, seal
from .configuration_stancemoe import StanceMoEEnsembleConfig
from .integrity import FOLD_WEIGHTS, TRUNK_WEIGHTS, Folder
from .modeling_stancemoe import StanceMoEForSequenceClassification, StanceMoEOutput
from .relay import Relay
from .tokenization_stancemoe import StanceMoETokenizer
from .trunk import splits_exactly


class StanceMoEEnsemble(StanceMoEPreTrainedModel):
    """Stored as `fold-0/`, `fold-1/`, … under a config that lists their weights. A fold of weight 0 is not run."""

    config_class = StanceMoEEnsembleConfig

    def __init__(self, config: StanceMoEEnsembleConfig, folds: Sequence[StanceMoEForSequenceClassification]) -> None:
        super().__init__(config)
        self.folds: Any = nn.ModuleList(folds)
        self.shares_trunk = bool(config.frozen_layers) and splits_exactly(folds[0].encoder, config.frozen_layers)
        if hasattr(folds[0], "hf_device_map"):  # so that a pipeline leaves the folds where they are
            self.hf_device_map = folds[0].hf_device_map
        self.post_init()

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        output_fold_logits: bool = False,
        return_dict: bool | None = None,
        **options: Any,
    ) -> Any:
        """`options` are those of a single model. Whatever the folds return is averaged by their weights."""
        inputs, first = (input_ids, attention_mask, token_type_ids), self.folds[0]
        options.setdefault("output_hidden_states", self.config.output_hidden_states)
        if options.get("inputs_embeds") is None and not options["output_hidden_states"]:
            options["masks"] = first.find_markers(first.pairs(*inputs))
            options["trunk_states"] = first.run_trunk(*inputs) if self.shares_trunk else None
        used = [(fold, weight) for fold, weight in zip(self.folds, self.config.fold_weights, strict=True) if weight]
        outputs = [fold(*inputs, temperature=self.config.logit_temperature, **options) for fold, _ in used]
        shares = [weight / sum(self.config.fold_weights) for _, weight in used]
        averages = {name: _average([output[name] for output in outputs], shares) for name in outputs[0]}
        output = StanceMoEOutput(
            loss=None if labels is None else nn.functional.cross_entropy(averages["logits"], labels),
            fold_logits=torch.stack([output.logits for output in outputs], 1) if output_fold_logits else None,
            **averages,
        )
        return output.to_tuple() if return_dict is False else output

    def get_input_embeddings(self) -> nn.Module:
        return self.folds[0].get_input_embeddings()

    @classmethod
    def read_files(cls, folder: Folder, config: StanceMoEEnsembleConfig | None = None, **kwargs: Any) -> Any:
        config = copy.deepcopy(config) or cls.config_class.from_pretrained(folder.name, **folder.options)
        config.name_or_path = folder.name
        read = StanceMoEForSequenceClassification.read_fold
        first = read(folder, "fold-0", config=config, **kwargs)
        others = [read(folder, f"fold-{k}", first, config=config, **kwargs) for k in range(1, len(config.fold_weights))]
        return cls(config, [first, *others]).eval()

    @extended
    def write_files(self, folder: Path, **kwargs: Any) -> None:
        for index, fold in enumerate(self.folds):
            save_fold(fold, folder / f"fold-{index}")
        save_weights(self.folds[0].trunk_parameters(), folder / TRUNK_WEIGHTS)
        self.config.dtype = self.dtype
        save_root(self.config, self.tokenizer, folder)


def _average(values: Sequence[Any], shares: list[float]) -> Any:
    if isinstance(values[0], tuple):
        return tuple(_average(layer, shares) for layer in zip(*values, strict=True))
    return sum(share * value for share, value in zip(shares, values, strict=True))


def save_weights(tensors: dict[str, Any], file: Path) -> None:
    if tensors:  # they are copied since safetensors refuses tied ones
        save_file({name: halved(x.detach()).to("cpu", copy=True).contiguous() for name, x in tensors.items()}, file)


def save_fold(model: StanceMoEForSequenceClassification, folder: Path) -> None:
    """Save what is the fold's own. Its trunk, temperature, tokenizer and code are the ensemble's."""
    folder.mkdir(parents=True, exist_ok=True)
    trunk = model.trunk_parameters()
    save_weights({name: x for name, x in model.state_dict().items() if name not in trunk}, folder / FOLD_WEIGHTS)
    custom_object_save(Relay, folder)
    classes = {"AutoConfig": "relay.StanceMoEConfig", model._auto_class: "relay.StanceMoEForSequenceClassification"}
    config = model.config.of_one_fold(is_fold=True, logit_temperature=None, dtype=model.dtype, auto_map=classes)
    config.to_json_file(folder / "config.json")
    pointer = {"auto_map": {"AutoTokenizer": ["relay.StanceMoETokenizer", None]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(pointer))


def save_root(config: StanceMoEEnsembleConfig, tokenizer: StanceMoETokenizer | None, folder: Path) -> None:
    """Write the code, the tokenizer and the config that make the trunk and the folds in `folder` one model."""
    files = [folder / f"fold-{k}" / x for k in range(len(config.fold_weights)) for x in ("config.json", FOLD_WEIGHTS)]
    custom_object_save(StanceMoEEnsemble, folder)
    config.architectures = [StanceMoEEnsemble.__name__]
    config.auto_map = {StanceMoEEnsemble._auto_class: f"ensemble.{StanceMoEEnsemble.__name__}"}
    seal(config, tokenizer, folder, files + [folder / TRUNK_WEIGHTS] * bool(config.frozen_layers))
