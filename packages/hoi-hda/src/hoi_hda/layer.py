"""One decoder layer, in Helping Hands' order: self-attention, cross-attention, feed-forward."""

import torch.nn.functional as F
from torch import Tensor, nn


class Attention(nn.Module):
    """Plain `Linear` layers: `nn.MultiheadAttention` would bypass adapters placed on its own."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """[B, Q, C] queries over [B, S, C] keys and values."""
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (self.q(query), self.k(key), self.v(value))
        )
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout * self.training)
        return self.out(mixed.transpose(1, 2).flatten(2))


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, mlp_width: int, dropout: float) -> None:
        super().__init__()
        self.self_norm = nn.LayerNorm(width)
        self.self_attention = Attention(width, heads, dropout)
        self.cross_norm = nn.LayerNorm(width)
        self.cross_attention = Attention(width, heads, dropout)
        self.mlp_norm = nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, mlp_width), nn.Linear(mlp_width, width)
        self.drop = nn.Dropout(dropout)

    def forward(self, state: Tensor, queries: Tensor, keys: Tensor, memory: Tensor) -> Tensor:
        """[B, Q, C] state, [Q, C] query table, and [B, S, C] memory with and without positions."""
        x = self.self_norm(state)
        state = state + self.drop(self.self_attention(x + queries, x + queries, x))
        x = self.cross_norm(state)
        state = state + self.drop(self.cross_attention(x + queries, keys, memory))
        x = self.mlp_norm(state)
        return state + self.drop(self.fc2(self.drop(self.fc1(x).relu())))
