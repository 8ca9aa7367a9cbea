"""Runs an encoder in two parts: the frozen trunk (embeddings and lower layers) and the layers above it.

Each part is a shallow view of the encoder, made for one call. It shares every weight and runs the encoder's own
forward, so there is no second implementation and no state for threads to share.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

FINAL_NORM = "final_norm"  # pre-norm encoders such as ModernBERT end with one


class _Given(nn.Module):
    """Stands in for the embeddings when the trunk has already run."""

    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> Tensor:
        return inputs_embeds


def trunk_depth(layers: int, frozen_share: float, min_trained_layers: int) -> int:
    return min(round(frozen_share * layers), max(0, layers - min_trained_layers))


def run_whole(encoder: Any, **inputs: Tensor) -> Tensor:
    if encoder.config.model_type == "deberta-v2" and not torch.compiler.is_dynamo_compiling():
        encoder = _near_positions_only(encoder, inputs["attention_mask"].shape[1])
    return encoder(**inputs)[0]


def run_trunk(encoder: Any, depth: int, **inputs: Tensor) -> Tensor:
    path = _layers_path(encoder)
    lower = _view(encoder, path, encoder.get_submodule(path)[:depth])
    return run_whole(_view(lower, FINAL_NORM, nn.Identity()), **inputs)


def run_above(encoder: Any, depth: int, trunk_states: Tensor, attention_mask: Tensor) -> Tensor:
    if depth == encoder.config.num_hidden_layers:
        return getattr(encoder, FINAL_NORM, nn.Identity())(trunk_states)
    path = _layers_path(encoder)
    upper = _view(encoder, path, encoder.get_submodule(path)[depth:])
    return run_whole(_view(upper, "embeddings", _Given()), inputs_embeds=trunk_states, attention_mask=attention_mask)


@torch.no_grad()
def splits_exactly(encoder: Any, depth: int) -> bool:
    """Whether the two parts give what the whole gives. Not so for ALBERT, whose layers are one module."""
    ids = torch.arange(5, 13, device=encoder.device)[None]
    mask = torch.ones_like(ids)
    was_training = encoder.training
    try:
        whole = run_whole(encoder.eval(), input_ids=ids, attention_mask=mask)
        parts = run_above(encoder, depth, run_trunk(encoder, depth, input_ids=ids, attention_mask=mask), mask)
        return torch.allclose(whole, parts, atol=1e-6)
    except Exception:
        return False
    finally:
        encoder.train(was_training)


def trunk_names(encoder: Any, depth: int) -> set[str]:
    """The encoder's parameters that no fold changes."""
    if not depth:
        return set()
    path = _layers_path(encoder)
    above = (f"{FINAL_NORM}.", *(f"{path}.{layer}." for layer in range(depth, encoder.config.num_hidden_layers)))
    return {name for name, _ in encoder.named_parameters() if not name.startswith(above)}


def _layers_path(encoder: Any) -> str:
    for name, module in encoder.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return name
    raise LookupError("The encoder has no list of layers.")


def _view(module: Any, path: str, value: Any) -> Any:
    """A shallow copy of `module` in which the dotted `path` leads to `value`."""
    name, _, rest = path.partition(".")
    view = copy.copy(module)
    vars(view).pop("forward", None)  # accelerate's hooks bind one to the original
    vars(view)[name] = _view(getattr(module, name), rest, value) if rest else value
    return view


def _near_positions_only(encoder: Any, length: int) -> Any:
    """DeBERTa projects all 512 relative positions in each layer, which costs more than a tweet's own tokens do.

    No two tokens are further apart than the batch is long, so dropping the other positions changes nothing.
    """
    stack = encoder.encoder
    if not stack.relative_attention:
        return encoder
    centre = len(stack.rel_embeddings.weight) // 2
    reach = torch.sym_min(length, centre)  # an exported graph works it out for each batch
    layers = [_view(layer, "attention.self.pos_ebd_size", reach) for layer in stack.layer]
    near = stack.rel_embeddings.weight[centre - reach : centre + reach]
    return _view(_view(encoder, "encoder.layer", layers), "encoder.rel_embeddings.weight", near)
