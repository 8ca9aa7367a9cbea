"""DeBERTa's attention as it is exported: its positions are projected once, and no batch repeats them for each post."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.deberta_v2.modeling_deberta_v2 import DebertaV2Encoder, make_log_bucket_position


class ConstantPositionAttention(nn.Module):
    def __init__(self, stock: Any, positions: Tensor) -> None:
        super().__init__()
        self.query, self.key, self.value = stock.query_proj, stock.key_proj, stock.value_proj
        self.heads = (stock.num_attention_heads, stock.attention_head_size)
        self.position_queries = nn.Buffer(self.query(positions).unflatten(1, self.heads))
        self.position_keys = nn.Buffer(self.key(positions).unflatten(1, self.heads))
        self.reach = 2 * stock.max_relative_positions  # any distance beyond it is in the last bucket
        distances = torch.arange(-self.reach, self.reach + 1)
        buckets = make_log_bucket_position(distances, stock.position_buckets, stock.max_relative_positions).long()
        self.rows = nn.Buffer((buckets + stock.pos_ebd_size).clamp(0, len(positions) - 1))  # by distance

    def forward(self, states: Tensor, mask: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        (batch, length, _width), (heads, size) = states.shape, self.heads
        query, key, value = (
            layer(states).view(batch, length, heads, size).permute(2, 0, 1, 3)  # (heads, batch, length, size)
            for layer in (self.query, self.key, self.value)
        )
        near = self.rows[(torch.arange(2 * length) - length + self.reach).clamp(0, 2 * self.reach)]
        distance = torch.arange(length)[:, None] - torch.arange(length) + length  # into `near`

        def by_distance(tokens: Tensor, table: Tensor, index: Tensor) -> Tensor:
            products = tokens.reshape(heads, batch * length, size) @ table[near].permute(1, 2, 0)
            return products.view(heads, batch, length, 2 * length).gather(3, index.expand(heads, batch, -1, -1))

        # In three dimensions, ONNX Runtime folds the transposition into the product. In four it makes a slow copy.
        scores = (query.flatten(0, 1) @ key.flatten(0, 1).mT).view(heads, batch, length, length)
        scores = scores + by_distance(query, self.position_keys, distance)
        scores = (scores + by_distance(key, self.position_queries, distance.T).mT) / (3 * size) ** 0.5
        weights = torch.where(mask.transpose(0, 1).bool(), scores, torch.finfo(scores.dtype).min).softmax(3)
        return (weights @ value).permute(1, 2, 0, 3).reshape(batch, length, heads * size), None


@torch.no_grad()
def use_constant_positions(model: nn.Module) -> None:
    """For encoders laid out as DeBERTa-v3. The export's check shows whether the result is exact."""
    for stack in [module for module in model.modules() if isinstance(module, DebertaV2Encoder)]:
        first = stack.layer[0].attention.self
        both_ways = first.relative_attention and {"c2p", "p2c"} <= set(first.pos_att_type)
        if both_ways and first.share_att_key and first.position_buckets > 0:
            for layer in stack.layer:
                layer.attention.self = ConstantPositionAttention(layer.attention.self, stack.get_rel_embedding())
            stack.relative_attention = False
