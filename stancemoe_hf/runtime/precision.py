"""bf16 matrices, for prediction."""

from typing import Any

import torch
from torch import Tensor, nn

from ..model.shortcuts import direct_product


class PackedLinear(nn.Linear):
    def forward(self, values: Tensor) -> Tensor:
        return direct_product(self, values)


def is_rounded(model: nn.Module) -> bool:
    return any(parameter.dtype == torch.bfloat16 for parameter in model.parameters())


def round_matrices(model: Any, packed: bool) -> None:
    """Give `model` bf16 matrices, for prediction under autocast. The sums and norms between them stay in float32.

    `packed` lays them out once as a CPU's bf16 instructions read them, which torch otherwise does in every call.
    """
    rounded: dict[Tensor, nn.Parameter] = {}  # folds share their trunk
    for module in model.modules():
        if not isinstance(module, nn.Linear | nn.Conv1d):
            continue
        if packs := packed and type(module) is nn.Linear:
            module.__class__ = PackedLinear
        for name, parameter in list(module.named_parameters()):
            if parameter not in rounded:
                values = parameter.detach().bfloat16()
                if packs and name == "weight":
                    values = torch.ops.mkldnn._reorder_linear_weight(values)
                rounded[parameter] = nn.Parameter(values, requires_grad=False)
            setattr(module, name, rounded[parameter])
