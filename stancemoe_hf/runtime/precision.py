"""Matrix products at a CPU's full speed, when no gradient is needed."""

from typing import Any

import torch
from torch import Tensor, nn

CPU: Any = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch lacks it
# torch leaves float32 products to Intel's MKL, which runs at half the speed on AMD's AVX-512. Only AMD has SSE4a.
SLOW_FLOAT32 = bool(torch.backends.mkldnn.is_available() and CPU.get("avx512_f") and CPU.get("sse4a"))


class DirectLinear(nn.Linear):
    """Calls oneDNN as `torch.compile` does, without the wait for a compiler."""

    def forward(self, values: Tensor) -> Tensor:
        if self.weight.is_mkldnn or (SLOW_FLOAT32 and _is_plain_float32(values)):
            values = values.to(self.weight.dtype)
            return torch.ops.mkldnn._linear_pointwise(values, self.weight, self.bias, "none", [], "")
        return super().forward(values)


def _is_plain_float32(values: Tensor) -> bool:
    recorded = torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not recorded and values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def use_direct_products(model: nn.Module) -> None:
    for module in model.modules():
        if SLOW_FLOAT32 and type(module) is nn.Linear:
            module.__class__ = DirectLinear


def round_matrices(model: Any, packed: bool) -> None:
    """Give `model` bf16 matrices, for prediction under autocast. The sums and norms between them stay in float32.

    `packed` lays them out once as a CPU's bf16 instructions read them, which torch otherwise does in every call.
    """
    rounded: dict[Tensor, nn.Parameter] = {}  # folds share their trunk
    for module in model.modules():
        if not isinstance(module, nn.Linear | nn.Conv1d):
            continue
        if packs := packed and type(module) in (nn.Linear, DirectLinear):
            module.__class__ = DirectLinear
        for name, parameter in list(module.named_parameters()):
            if parameter not in rounded:
                values = parameter.detach().bfloat16()
                if packs and name == "weight":
                    values = torch.ops.mkldnn._reorder_linear_weight(values)
                rounded[parameter] = nn.Parameter(values, requires_grad=False)
            setattr(module, name, rounded[parameter])
