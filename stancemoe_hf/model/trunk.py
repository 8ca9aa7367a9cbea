"""Runs an encoder in two parts: the frozen trunk (embeddings and lower layers) and the layers above it.

Each part is a shallow view of the encoder, made for one call. It shares every weight and runs the encoder's own
forward, so there is no second implementation.
"""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

FINAL_NORM = "final_norm"  # pre-norm encoders such as ModernBERT end with one
KEPT_REACH = 128  # up to this length, a CPU reuses DeBERTa's projected positions
_PROJECTED: WeakKeyDictionary[nn.Module, tuple[Tensor, Tensor]] = WeakKeyDictionary()


class _Given(nn.Module):
    """Stands in for the embeddings when the trunk has already run."""

    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> Tensor:
        return inputs_embeds


def trunk_depth(layers: int, frozen_share: float, min_trained_layers: int) -> int:
    return min(round(frozen_share * layers), max(0, layers - min_trained_layers))


def run_whole(encoder: PreTrainedModel, **inputs: Tensor) -> Tensor:
    return trimmed(encoder, inputs["attention_mask"].shape[1])(**inputs)[0]


def run_trunk(encoder: PreTrainedModel, depth: int, **inputs: Tensor) -> Tensor:
    path = _layers_path(encoder)
    lower = _view(encoder, path, encoder.get_submodule(path)[:depth])
    return run_whole(_view(lower, FINAL_NORM, nn.Identity()), **inputs)


def run_above(encoder: PreTrainedModel, depth: int, trunk_states: Tensor, attention_mask: Tensor) -> Tensor:
    if depth == encoder.config.num_hidden_layers:
        return getattr(encoder, FINAL_NORM, nn.Identity())(trunk_states)
    path = _layers_path(encoder)
    upper = _view(encoder, path, encoder.get_submodule(path)[depth:])
    return run_whole(_view(upper, "embeddings", _Given()), inputs_embeds=trunk_states, attention_mask=attention_mask)


def splits_exactly(encoder: PreTrainedModel, depth: int) -> bool:
    """Whether the two parts give what the whole gives. Not so for ALBERT, whose layers are one module."""
    return _agrees(encoder, lambda **x: run_above(encoder, depth, run_trunk(encoder, depth, **x), x["attention_mask"]))


@torch.no_grad()
def _agrees(
    encoder: PreTrainedModel, shortcut: Callable[..., Tensor], whole: Callable[..., Tensor] = run_whole
) -> bool:
    ids, was_training = torch.arange(5, 13, device=encoder.device)[None], encoder.training
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    try:
        return torch.allclose(whole(encoder.eval(), **inputs), shortcut(**inputs), atol=1e-5)
    except Exception:  # a shortcut leans on the encoder's insides, which may change in any way
        return False
    finally:
        encoder.train(was_training)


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


def _view(module: Any, path: str, value: Any) -> Any:
    """A shallow copy of `module` in which the dotted `path` leads to `value`."""
    name, _, rest = path.partition(".")
    view = copy.copy(module)
    vars(view).pop("forward", None)  # accelerate's hooks bind one to the original
    vars(view)[name] = _view(getattr(module, name), rest, value) if rest else value
    return view


def trimmed(encoder: PreTrainedModel, length: int) -> PreTrainedModel:
    """DeBERTa projects all 512 relative positions in each layer, which costs more than a tweet's own tokens do.

    No two tokens are further apart than the batch is long, so dropping the other positions changes nothing.
    """
    if encoder.config.model_type != "deberta-v2" or torch.compiler.is_dynamo_compiling() or not _trims_exactly():
        return encoder
    spread = any(hasattr(module, "_hf_hook") for module in encoder.encoder.layer[:1].modules())  # by a device map
    return encoder if spread or not encoder.config.relative_attention else _near_positions_only(encoder, length)


@cache
def _trims_exactly() -> bool:
    """Tried once on a tiny DeBERTa, so that a transformers that works otherwise gets its own forward pass."""
    sizes = {"vocab_size": 16, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    positions = {"relative_attention": True, "position_buckets": 32, "pos_att_type": ["p2c", "c2p"]}
    config = AutoConfig.for_model("deberta-v2", num_hidden_layers=2, initializer_range=0.5, **sizes, **positions)
    with torch.random.fork_rng([]), torch.autocast("cpu", enabled=False):
        tiny = AutoModel.from_config(config)
        tiny.encoder.layer[0].attention.self.share_att_key = True  # a layer of each kind
        return _agrees(tiny, lambda **x: _near_positions_only(tiny, 8)(**x)[0], lambda whole, **x: whole(**x)[0])


def _near_positions_only(encoder: PreTrainedModel, length: int) -> PreTrainedModel:
    stack = encoder.encoder
    centre = len(stack.rel_embeddings.weight) // 2
    reach = torch.sym_min(length, centre)  # an exported graph works it out for each batch
    layers = [_view(layer, "attention.self.pos_ebd_size", reach) for layer in stack.layer]
    recorded = stack.training or torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.jit.is_tracing()
    if not recorded and stack.rel_embeddings.weight.is_cpu and length <= (kept := min(KEPT_REACH, centre)):
        table = stack.get_rel_embedding()[None, centre - kept : centre + kept]
        project = partial(_project, length=length, table=table, total=table.sum(1, keepdim=True))
        for own in (layer.attention.self for layer in layers if layer.attention.self.share_att_key):
            vars(own).update(query_proj=partial(project, own.query_proj), key_proj=partial(project, own.key_proj))
    near = stack.rel_embeddings.weight[centre - reach : centre + reach]
    return _view(_view(encoder, "encoder.layer", layers), "encoder.rel_embeddings.weight", near)


def _project(linear: nn.Module, values: Tensor, length: int, table: Tensor, total: Tensor) -> Tensor:
    """Tokens are projected. Positions, of which there are twice as many, are the same for every post and are kept."""
    if values.shape[1] == length:
        return linear(values)
    # The projection of the table's sum shows any change of weights or precision, however it came about.
    probe, kept = linear.forward(total), _PROJECTED.get(linear)
    if kept is None or not kept[0].equal(probe):
        kept = _PROJECTED[linear] = probe, linear.forward(table)
    return kept[1].narrow(1, table.shape[1] // 2 - length, 2 * length)
