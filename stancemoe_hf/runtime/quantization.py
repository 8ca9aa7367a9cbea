"""An encoder's matrix products in int8 on a CPU, with no export step.

Each token has its own scale and zero point, and each output channel its own scale. A few input channels hold values
far larger than the rest, and stay in float32 (Dettmers et al. 2022, "LLM.int8()"). The others are centred first.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..model.shortcuts import CPU

OUTLIERS = 14  # with the zero point and the bias, they make a float32 product 16 wide
# Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
WEIGHT_LIMIT = 127 if CPU.get("avx512_vnni") or CPU.get("avx_vnni") else 63


class TokenQuantizer:
    """Rounds one input, for all the layers that read it."""

    def __init__(self, sample: Tensor) -> None:
        tokens = sample.flatten(0, -2)
        centre = tokens.mean(0)
        self.outliers = (tokens - centre).abs().amax(0).topk(min(OUTLIERS, len(centre) // 8)).indices.sort().values
        self.kept = torch.ones_like(centre).index_fill(0, self.outliers, 0)
        self.shift = -centre * self.kept

    def __call__(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each token's bytes, its scale, and its float32 part: the outliers, the zero point and a 1."""
        # The result rides on the tensor, where key and value find what the query made, and no other thread does.
        if self not in (made := vars(values).setdefault("quantized", {})):
            tokens = values.flatten(0, -2).float()
            rest = torch.addcmul(self.shift, tokens, self.kept)
            low = rest.amin(1, keepdim=True)
            scale = ((rest.amax(1, keepdim=True) - low) / 255).clamp_(min=1e-8)
            rounded = torch.addcmul(0.5 - low / scale, rest, 1 / scale, out=rest).to(torch.uint8)
            made[self] = rounded, scale, torch.cat([tokens[:, self.outliers], low, torch.ones_like(low)], 1)
        return made[self]


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, quantizer: TokenQuantizer) -> None:
        super().__init__()
        weight = linear.weight.detach()
        rest = weight * quantizer.kept
        self.quantizer = quantizer
        self.scales = (torch.maximum(rest.amax(1), -rest.amin(1)) / WEIGHT_LIMIT).clamp_(min=1e-12)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        rest.div_(self.scales[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(rest.to(torch.int8), None)
        bias = (0 if linear.bias is None else linear.bias.detach()) - weight @ quantizer.shift
        self.exact = torch.vstack([weight[:, quantizer.outliers].T, rest.sum(1) * self.scales, bias])

    def forward(self, values: Tensor) -> Tensor:
        rounded, scale, exact = self.quantizer(values)
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 0, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(scale).addmm_(exact, self.exact).unflatten(0, values.shape[:-1])


class ProjectedPositions(nn.Module):
    """DeBERTa's relative positions as queries or keys, which no post changes. A short batch asks for the nearest."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Buffer(table, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        centre, reach = len(self.table) // 2, positions.shape[1] // 2
        return self.table[None, centre - reach : centre + reach]


def sharing_copy[Model: nn.Module](model: Model) -> Model:
    """New modules around the same tensors and tokenizer, for prediction."""
    shared = (*model.parameters(), *model.buffers(), getattr(model, "tokenizer", None))
    return copy.deepcopy(model, {id(part): part for part in shared}).eval()


@torch.no_grad()
def quantize[Model: nn.Module](model: Model, run: Callable[[Model], object]) -> Model:
    """A twin of `model` for prediction. The encoder's layers that `run` uses are in int8, and all else is shared.

    `run` passes one sample post through the model that it is given.
    """
    twin = sharing_copy(model)
    linears = {
        name: module
        for name, module in twin.named_modules(remove_duplicate=False)
        if isinstance(module, nn.Linear) and "encoder" in name.split(".")
    }
    inputs: dict[Tensor, Tensor] = {}  # by weight, which folds share

    def record(linear: nn.Linear, arguments: tuple[Tensor]) -> None:
        inputs.setdefault(linear.weight, arguments[0])

    hooks = [linear.register_forward_pre_hook(record) for linear in linears.values()]
    run(twin)
    for hook in hooks:
        hook.remove()
    _project_positions(twin, set(inputs))
    quantizers = {sample: TokenQuantizer(sample) for sample in set(inputs.values())}
    made: dict[Tensor, Int8Linear] = {}
    for name, linear in linears.items():
        if linear.weight in inputs:
            if linear.weight not in made:
                made[linear.weight] = Int8Linear(linear, quantizers[inputs[linear.weight]])
            twin.set_submodule(name, made[linear.weight])
    return twin


def _project_positions(twin: nn.Module, used: set[Tensor]) -> None:
    """Project DeBERTa's positions once, in the layers whose weights are `used`."""
    tables: dict[Tensor, ProjectedPositions] = {}
    stacks: list[Any] = [module for module in twin.modules() if type(module).__name__ == "DebertaV2Encoder"]
    for stack in stacks:
        positions = stack.get_rel_embedding()
        for attention in (layer.attention.self for layer in stack.layer):
            if positions is not None and attention.share_att_key and attention.key_proj.weight in used:
                attention.share_att_key = False
                for name, linear in (("pos_query_proj", attention.query_proj), ("pos_key_proj", attention.key_proj)):
                    if linear.weight not in tables:
                        tables[linear.weight] = ProjectedPositions(linear(positions))
                    setattr(attention, name, tables[linear.weight])
