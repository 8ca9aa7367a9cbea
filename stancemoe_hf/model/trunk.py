"""Runs an encoder in two parts: the frozen trunk (embeddings and lower layers) and the layers above it.

Each part is a shallow view of the encoder, made for one call. It shares every weight and runs the encoder's own
forward, so there is no second implementation.
"""

from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from .shortcuts import agrees, fastest, view

FINAL_NORM = "final_norm"  # pre-norm encoders such as ModernBERT end with one


class _Given(nn.Module):
    """Stands in for the embeddings when the trunk has already run."""

    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> Tensor:
        return inputs_embeds


def run_whole(encoder: PreTrainedModel, **inputs: Tensor) -> Tensor:
    return fastest(encoder, inputs["attention_mask"])(**inputs)[0]


def run_trunk(encoder: PreTrainedModel, depth: int, **inputs: Tensor) -> Tensor:
    path = _layers_path(encoder)
    lower = view(encoder, path, encoder.get_submodule(path)[:depth])
    return run_whole(view(lower, FINAL_NORM, nn.Identity()), **inputs)


def run_above(encoder: PreTrainedModel, depth: int, trunk_states: Tensor, attention_mask: Tensor) -> Tensor:
    if depth == encoder.config.num_hidden_layers:
        return getattr(encoder, FINAL_NORM, nn.Identity())(trunk_states)
    path = _layers_path(encoder)
    upper = view(encoder, path, encoder.get_submodule(path)[depth:])
    return run_whole(view(upper, "embeddings", _Given()), inputs_embeds=trunk_states, attention_mask=attention_mask)


def splits_exactly(encoder: PreTrainedModel, depth: int) -> bool:
    """Whether the two parts give what the whole gives. Not so for ALBERT, whose layers are one module."""
    return agrees(
        encoder, run_whole, lambda **x: run_above(encoder, depth, run_trunk(encoder, depth, **x), x["attention_mask"])
    )


def trunk_names(encoder: PreTrainedModel, depth: int) -> set[str]:
    """The encoder's parameters that no fold changes."""
    if not depth:
        return set()
    path = _layers_path(encoder)
    above = (f"{FINAL_NORM}.", *(f"{path}.{layer}." for layer in range(depth, encoder.config.num_hidden_layers)))
    return {name for name, _ in encoder.named_parameters() if not name.startswith(above)}


def _layers_path(encoder: PreTrainedModel) -> str:
    for name, module in encoder.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return name
    raise LookupError("The encoder has no list of layers.")
