"""StanceMoE: an encoder under six gated experts, as a transformers model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, initialization
from transformers.utils import logging as transformers_logging

from .checkpoint import HUB_OPTIONS, StanceMoEOutput, StanceMoEPreTrainedModel, no_progress_bars
from .configuration_stancemoe import StanceMoEConfig, StanceMoEEnsembleConfig
from .entailment import EntailmentHead, unpack
from .errors import StanceMoEError
from .experts import MixtureHead
from .lexicon import CONTRAST_WORDS, CUE_WORDS
from .markers import MarkerFinder, Masks, spellings
from .tokenization_stancemoe import StanceMoETokenizer
from .trunk import run_above, run_trunk, run_whole, splits_exactly, trunk_depth, trunk_names

logger = logging.getLogger(__name__)

# A fold with a trunk is stored in two shards, so that all folds can share one of them on disk.
TRUNK_SHARD, OWN_SHARD, SHARD_INDEX = "trunk.safetensors", "fold.safetensors", "model.safetensors.index.json"
# Otherwise transformers fetches and runs compiled code from the Hub once a model is on a GPU, and fails offline.
NO_HUB_KERNELS = {"use_kernels": False}


class StanceMoEForSequenceClassification(StanceMoEPreTrainedModel):
    """Start a new model with `from_encoder`; load a trained one with `from_pretrained`."""

    config_class = StanceMoEConfig
    head_class: type[nn.Module] = MixtureHead

    def __init__(self, config: StanceMoEConfig, encoder: Any = None) -> None:
        super().__init__(config)
        self.encoder = AutoModel.from_config(config.text_config) if encoder is None else encoder
        if hasattr(self.encoder, "pooler"):
            self.encoder.pooler = None  # eq. 9 reads the raw first token
        self.markers = MarkerFinder(config)
        self.head = self.head_class(config) if config.experts else None  # a zero-shot model has no experts
        self.entailment = EntailmentHead(config) if config.entailment_activation else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if getattr(module, "starts_as_identity", False):  # an expert begins by passing on what the encoder knows
            initialization.eye_(module.weight)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        output_gate_weights: bool = False,
        trunk_states: Tensor | None = None,
        masks: Masks | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        """`output_gate_weights` adds the gate and each expert's share of the logits to the output.

        `trunk_states` and `masks` are what `run_trunk` and `find_markers` gave for this batch, if they have run.
        """
        inputs = self.pairs(input_ids, attention_mask, token_type_ids)
        if trunk_states is None:
            states = run_whole(self.encoder, **inputs)
        else:
            states = run_above(self.encoder, self.config.frozen_layers, trunk_states, inputs["attention_mask"])
        states = states.unflatten(0, (-1, self.config.hypothesis_count))  # (batch, hypotheses, length, hidden)
        logits = shares = gate = None
        if self.head is not None:  # the experts read the post beside the first hypothesis
            logits, gate, shares = self.head(states[:, 0], masks or self.find_markers(inputs), output_gate_weights)
        if self.entailment is not None:
            entailed = self.entailment(states[:, :, 0])
            logits = entailed if logits is None else logits + entailed
            shares = entailed[:, None] if shares is None else torch.cat([shares, entailed[:, None]], 1)
        logits = logits.float() / self.config.logit_temperature
        output = StanceMoEOutput(
            loss=None if labels is None else nn.functional.cross_entropy(logits, labels), logits=logits
        )
        if output_gate_weights:
            output["gate_weights"] = logits[:, :0] if gate is None else gate
            output["expert_logits"] = shares.float() / self.config.logit_temperature
        return output.to_tuple() if return_dict is False else output

    def pairs(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The encoder's inputs: a row for each post and hypothesis."""
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        if (count := self.config.hypothesis_count) > 1:
            if token_type_ids is None:
                raise StanceMoEError("This model reads several hypotheses. Pass it all that its tokenizer returns.")
            input_ids, mask, token_type_ids = unpack(input_ids, mask, token_type_ids, count)
            if getattr(self.config.text_config, "type_vocab_size", 0) < 2:
                token_type_ids = None
        inputs = {"input_ids": input_ids, "attention_mask": mask}
        return inputs if token_type_ids is None else {**inputs, "token_type_ids": token_type_ids}

    def find_markers(self, pairs: dict[str, Tensor]) -> Masks:
        step = self.config.hypothesis_count
        return self.markers(pairs["input_ids"][::step], pairs["attention_mask"][::step])

    def run_trunk(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        """(batch · hypotheses, length, hidden)"""
        return run_trunk(
            self.encoder, self.config.frozen_layers, **self.pairs(input_ids, attention_mask, token_type_ids)
        )

    def trunk_parameters(self) -> dict[str, nn.Parameter]:
        names = trunk_names(self.encoder, self.config.frozen_layers)
        return {f"encoder.{name}": self.encoder.get_parameter(name) for name in sorted(names)}

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    @classmethod
    def from_encoder(
        cls,
        encoder: str | Path,
        labels: Sequence[str],
        *,
        max_length: int = 128,
        frozen_share: float = 0.0,
        min_trained_layers: int = 1,
        cue_words: Sequence[str] = CUE_WORDS["english"],
        contrast_words: Sequence[str] = CONTRAST_WORDS["english"],
        tokenizer: StanceMoETokenizer | None = None,
        **settings: Any,
    ) -> "StanceMoEForSequenceClassification":
        """A pretrained encoder under a new head, with its tokenizer as `model.tokenizer`.

        `frozen_share` of the layers, and the embeddings with them, are left out of training, as far as that leaves
        `min_trained_layers`. Pass a `tokenizer` from `StanceMoETokenizer.wrap` to set how targets are handled. Other
        keywords are fields of `StanceMoEConfig`.
        """
        if len(labels) < 2 or len(set(labels)) < len(labels):
            raise StanceMoEError(f"labels must be two or more different names; got {list(labels)}.")
        tokenizer = tokenizer or StanceMoETokenizer.wrap(AutoTokenizer.from_pretrained(encoder), max_length)
        backbone = _load_encoder(encoder)
        depth = trunk_depth(backbone.config.num_hidden_layers, frozen_share, min_trained_layers)
        if depth and not splits_exactly(backbone, depth):
            logger.warning("This encoder cannot be split into a trunk and upper layers, so all of it is trained.")
            depth = 0
        config = cls.config_class(
            text_config=backbone.config,
            encoder_name=None if Path(encoder).exists() else str(encoder),
            frozen_layers=depth,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            cue_words=list(cue_words),
            contrast_words=list(contrast_words),
            cue_ids=spellings(cue_words, tokenizer),
            contrast_ids=spellings(contrast_words, tokenizer),
            separator_id=-1 if tokenizer.sep_token_id is None else tokenizer.sep_token_id,
            tokenizer_size=len(tokenizer),
            hypothesis_count=len(tokenizer.question.hypotheses),
            **settings,
        )
        model = cls(config, backbone)
        model.tokenizer = tokenizer
        model.markers.learn_word_edges(tokenizer)
        for parameter in model.trunk_parameters().values():
            parameter.requires_grad_(False)
        return model.eval()

    @classmethod
    @no_progress_bars()
    def from_pretrained(cls, name: str | Path, *args: Any, with_tokenizer: bool = True, **kwargs: Any) -> Any:
        """As in transformers, except that a missing tensor is an error and not a random one."""
        where = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
        if kwargs.get("config") is None:
            kind = StanceMoEConfig.get_config_dict(name, **where)[0].get("model_type")
            if kind == StanceMoEEnsembleConfig.model_type:
                return AutoModelForSequenceClassification.from_pretrained(name, *args, **kwargs)
            if kind != StanceMoEConfig.model_type:
                raise StanceMoEError(f"{name} is not a StanceMoE model. To build one on it, call from_encoder.")
        wants_report = kwargs.pop("output_loading_info", False)
        place = Path(name, where.get("subfolder") or "")
        try:
            model, report = super().from_pretrained(name, *args, output_loading_info=True, **NO_HUB_KERNELS | kwargs)
        except SafetensorError as error:
            raise StanceMoEError(
                f"The weights in {place} are damaged ({error}). Copy or download them again."
            ) from None
        if missing := sorted(report["missing_keys"]):
            raise StanceMoEError(
                f"{place} lacks {len(missing)} tensors, such as {missing[0]}. Copy or download it again."
            )
        if with_tokenizer:
            model.tokenizer = StanceMoETokenizer.from_pretrained(name, **where)
        return (model, report) if wants_report else model

    @no_progress_bars()
    def save_pretrained(self, save_directory: str | Path, *, push_to_hub: bool = False, **kwargs: Any) -> None:
        # Trainer reloads its best checkpoint by the model's own tensor names, not by the encoder's original ones.
        super().save_pretrained(save_directory, **{"save_original_format": False, **kwargs})
        folder = Path(save_directory)
        if (folder / TRUNK_SHARD).exists():
            for stale in (TRUNK_SHARD, OWN_SHARD, SHARD_INDEX):
                (folder / stale).unlink(missing_ok=True)
        self._finish_saving(folder, push_to_hub, kwargs)


@no_progress_bars()
def _load_encoder(name: str | Path) -> Any:
    # transformers would print a table of the checkpoint's own head, which is dropped on purpose.
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        encoder, report = AutoModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **NO_HUB_KERNELS
        )
    finally:
        transformers_logging.set_verbosity(verbosity)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler")):
        raise StanceMoEError(f"The encoder {name} lacks {len(missing)} tensors, such as {missing[0]}. Choose another.")
    encoder.config._name_or_path = ""  # it would be saved, and may be a private path
    return encoder
