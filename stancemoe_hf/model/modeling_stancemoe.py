"""StanceMoE: an encoder under six gated experts, as a transformers model."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .checkpoint import StanceMoEPreTrainedModel
from .configuration_stancemoe import StanceMoEConfig
from .entailment import EntailmentHead, unpack
from .errors import StanceMoEError
from .experts import HeadOutput, MixtureHead
from .markers import MarkerFinder, Masks
from .shortcuts import fastest
from .trunk import run_above, run_trunk, trunk_names


@dataclass
class StanceMoEOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # (batch, labels)
    gate_weights: Tensor | None = None  # (batch, experts)
    expert_logits: Tensor | None = None  # (batch, experts and any entailment head, labels); they sum to the logits
    fold_logits: Tensor | None = None  # (batch, folds, labels)
    hidden_states: tuple[Tensor, ...] | None = None  # (batch · hypotheses, length, hidden) for each layer


class StanceMoEForSequenceClassification(StanceMoEPreTrainedModel):
    """Start a new model with `from_encoder`; load a trained one with `from_pretrained`."""

    config_class = StanceMoEConfig
    base_model_prefix = "encoder"
    head_class: type[nn.Module] = MixtureHead

    def __init__(self, config: StanceMoEConfig, encoder: PreTrainedModel | None = None) -> None:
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
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        output_gate_weights: bool = False,
        trunk_states: Tensor | None = None,
        masks: Masks | None = None,
        temperature: float | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        """`output_gate_weights` adds the gate and each expert's share of the logits to the output.

        `trunk_states` and `masks` are what `run_trunk` and `find_markers` gave for this batch, if they have run.
        """
        if input_ids is None:
            input_ids = self._nearest_tokens(inputs_embeds)
        inputs, hidden = self.pairs(input_ids, attention_mask, token_type_ids), None
        if trunk_states is None:
            given = inputs | {"output_hidden_states": output_hidden_states or self.config.output_hidden_states}
            if inputs_embeds is not None:
                embeds = self.pairs(inputs_embeds, attention_mask, token_type_ids)["input_ids"]
                given |= {"input_ids": None, "inputs_embeds": embeds}
            # transformers collects hidden states by hooks, which it would add again for every view.
            encoder = self.encoder if given["output_hidden_states"] else fastest(self.encoder, inputs["attention_mask"])
            encoded = encoder(**given)
            states, hidden = encoded.last_hidden_state, encoded.get("hidden_states")
        else:
            states = run_above(self.encoder, self.config.frozen_layers, trunk_states, inputs["attention_mask"])
        states = states.unflatten(0, (-1, self.config.hypothesis_count))  # (batch, hypotheses, length, hidden)
        parts = []
        if self.head is not None:  # the experts read the post beside the first hypothesis
            parts.append(self.head(states[:, 0], masks or self.find_markers(inputs), output_gate_weights))
        if self.entailment is not None:
            entailed = self.entailment(states[:, :, 0])
            parts.append(HeadOutput(entailed, entailed[:, :0], entailed[:, None]))
        temperature = temperature or self.config.logit_temperature
        logits = sum((part.logits for part in parts[1:]), parts[0].logits).float() / temperature
        loss = None if labels is None else nn.functional.cross_entropy(logits, labels)
        output = StanceMoEOutput(loss=loss, logits=logits, hidden_states=hidden)
        if output_gate_weights:
            output["gate_weights"] = parts[0].gate_weights
            output["expert_logits"] = torch.cat([part.expert_logits for part in parts], 1).float() / temperature
        return output.to_tuple() if return_dict is False else output

    def _nearest_tokens(self, embeddings: Tensor | None) -> Tensor:
        """The ids among which to look for markers, when only embeddings are given."""
        if embeddings is None:
            raise StanceMoEError("Pass input_ids or inputs_embeds.")
        table = self.encoder.get_input_embeddings().weight.float()
        return torch.stack([torch.cdist(row.detach().float(), table).argmin(1) for row in embeddings])

    def pairs(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The encoder's inputs: a row for each post and hypothesis."""
        mask = input_ids.new_ones(input_ids.shape[:2], dtype=torch.long) if attention_mask is None else attention_mask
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
        pairs = self.pairs(input_ids, attention_mask, token_type_ids)
        return run_trunk(self.encoder, self.config.frozen_layers, **pairs)

    def trunk_parameters(self) -> dict[str, nn.Parameter]:
        names = trunk_names(self.encoder, self.config.frozen_layers)
        return {f"encoder.{name}": self.encoder.get_parameter(name) for name in sorted(names)}

    @classmethod
    def from_encoder(cls, encoder: str | Path, labels: Sequence[str], **settings: Any) -> Self:
        """A pretrained encoder under a new head. This needs the package, whose `new_model` lists the settings."""
        return import_module("stancemoe_hf.fitting.new_model").new_model(cls, encoder, labels, **settings)
