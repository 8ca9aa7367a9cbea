"""Dropout whose masks cost a CPU little."""

import torch
from torch import Tensor, nn


class CheapDropout(nn.Dropout):
    """torch draws a random double for each value on a CPU. Sixteen bits are plenty, and four come from one draw."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not 0 < self.p < 1:
            return values if self.p < 1 else super().forward(values)
        draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: values.numel()].view(values.shape) >= round(self.p * 2**16) - 2**15
        return values * kept.to(values.dtype).mul_(1 / (1 - self.p))


def use_cheap_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = CheapDropout
