"""Faster ways through an encoder to the same numbers. Each is a shallow view of it, made for one call."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary
from transformers import AutoConfig, AutoModel, PreTrainedModel

CPU: Any = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch lacks it
# torch leaves float32 products to Intel's MKL. On AMD's processors, which alone have SSE4a, oneDNN is faster for a
# few tokens, and with AVX-512 for any number.
ON_AMD = CPU.get("sse4a") and torch.backends.mkldnn.is_available()
DIRECT_TOKENS = 0 if not ON_AMD else torch.inf if CPU.get("avx512_f") else 256
KEPT_REACH = 128  # up to this length, a CPU reuses DeBERTa's projected positions
_PROJECTED = WeakTensorKeyDictionary()  # by weight


def fastest(encoder: PreTrainedModel, mask: Tensor) -> PreTrainedModel:
    """DeBERTa projects all 512 relative positions in each layer, which costs more than a tweet's own tokens do.

    No two tokens are further apart than the batch is long, so dropping the other positions changes nothing.
    """
    if torch.compiler.is_dynamo_compiling() or any(hasattr(module, "_hf_hook") for module in encoder.modules()):
        return encoder  # a device map's hooks belong to the modules themselves
    encoder = with_fast_products(encoder, mask)
    trims = encoder.config.model_type == "deberta-v2" and encoder.config.relative_attention and _trims_exactly()
    return _near_positions_only(encoder, mask.shape[1]) if trims else encoder


def view(module: Any, path: str, value: Any) -> Any:
    """A shallow copy of `module` in which the dotted `path` leads to `value`."""
    name, _, rest = path.partition(".")
    twin, value = copy.copy(module), view(getattr(module, name), rest, value) if rest else value
    vars(twin).pop("forward", None)  # accelerate's hooks bind one to the original
    if isinstance(value, nn.Module):
        twin._modules = twin._modules | {name: value}
    else:
        vars(twin)[name] = value
    return twin


@torch.no_grad()
def agrees(encoder: PreTrainedModel, whole: Callable[..., Tensor], shortcut: Callable[..., Tensor]) -> bool:
    ids, was_training = torch.arange(5, 13, device=encoder.device)[None], encoder.training
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    try:
        return torch.allclose(whole(encoder.eval(), **inputs), shortcut(**inputs), atol=1e-5)
    except Exception:  # a shortcut leans on the encoder's insides, which may change in any way
        return False
    finally:
        encoder.train(was_training)


def direct_product(linear: nn.Linear, values: Tensor) -> Tensor:
    """Calls oneDNN as `torch.compile` does, without the wait for a compiler."""
    values = values.to(linear.weight.dtype)
    return torch.ops.mkldnn._linear_pointwise(values, linear.weight, linear.bias, "none", [], "")


def with_fast_products(module: Any, tokens: Tensor) -> Any:
    """`tokens` has an entry for each token of the batch."""
    if not _only_predicting(tokens) or tokens.numel() > DIRECT_TOKENS or torch.is_autocast_enabled("cpu"):
        return module
    if type(module) is nn.Linear and type(module.weight) is nn.Parameter and module.weight.dtype == torch.float32:
        return view(module, "forward", partial(direct_product, module))
    parts = {name: with_fast_products(part, tokens) for name, part in module.named_children()}
    return view(module, "_modules", module._modules | parts) if parts and "forward" not in vars(module) else module


def _only_predicting(tensor: Tensor) -> bool:
    return tensor.is_cpu and not (torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.jit.is_tracing())


@cache
def _trims_exactly() -> bool:
    """Tried once on a tiny DeBERTa, so that a transformers that works otherwise gets its own forward pass."""
    sizes = {"vocab_size": 16, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    positions = {"relative_attention": True, "position_buckets": 32, "pos_att_type": ["p2c", "c2p"]}
    config = AutoConfig.for_model("deberta-v2", num_hidden_layers=2, initializer_range=0.5, **sizes, **positions)
    with torch.random.fork_rng([]), torch.autocast("cpu", enabled=False):
        tiny = AutoModel.from_config(config)
        tiny.encoder.layer[0].attention.self.share_att_key = True  # a layer of each kind
        return agrees(tiny, lambda whole, **x: whole(**x)[0], lambda **x: _near_positions_only(tiny, 8)(**x)[0])


def _near_positions_only(encoder: PreTrainedModel, length: int) -> PreTrainedModel:
    stack, positions = encoder.encoder, encoder.encoder.rel_embeddings.weight
    centre = len(positions) // 2
    reach = torch.sym_min(length, centre)  # an exported graph works it out for each batch
    layers = [view(layer, "attention.self.pos_ebd_size", reach) for layer in stack.layer]
    if not stack.training and _only_predicting(positions) and length <= (kept := min(KEPT_REACH, centre)):
        table = stack.get_rel_embedding()[None, centre - kept : centre + kept]
        project = partial(_project, length=length, table=table, total=table.sum(1, keepdim=True))
        for own in (layer.attention.self for layer in layers if layer.attention.self.share_att_key):
            vars(own).update(query_proj=partial(project, own.query_proj), key_proj=partial(project, own.key_proj))
    near = positions[centre - reach : centre + reach]
    return view(view(encoder, "encoder.layer", layers), "encoder.rel_embeddings.weight", near)


def _project(linear: nn.Module, values: Tensor, length: int, table: Tensor, total: Tensor) -> Tensor:
    """Tokens are projected. Positions, of which there are twice as many, are the same for every post and are kept."""
    if values.shape[1] == length:
        return linear(values)
    # The projection of the table's sum shows any change of weights or precision, however it came about.
    probe, kept = type(linear).forward(linear, total), _PROJECTED.get(linear.weight)
    if kept is None or not kept[0].equal(probe):
        kept = _PROJECTED[linear.weight] = probe, type(linear).forward(linear, table)
    return kept[1].narrow(1, table.shape[1] // 2 - length, 2 * length)
