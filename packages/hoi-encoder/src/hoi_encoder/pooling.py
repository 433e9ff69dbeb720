"""SigLIP's pooling head, at a fortieth of the arithmetic."""

from collections.abc import Callable
from functools import partial

import torch
from timm.layers import AttentionPoolLatent
from torch import Tensor, nn


class AttentionPool(AttentionPoolLatent):
    """One learned query attends to all tokens. The weights and the result are timm's.

    With a single query no token needs a key or a value of its own: the query goes back through
    the key projection, and the value projection is applied once, to each head's average token.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        mlp_width: int,
        *,
        activation: Callable[..., nn.Module],
        eps: float,
    ) -> None:
        super().__init__(
            width,
            num_heads=heads,
            mlp_ratio=(mlp_width + 0.5) / width,  # timm rounds the width down
            norm_layer=partial(nn.LayerNorm, eps=eps),  # type: ignore[arg-type]
            act_layer=activation,  # type: ignore[arg-type]
        )

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        """[B, n, D] tokens to [B, D]."""
        to_key, to_value = self.kv.weight.unflatten(0, (2, self.num_heads, -1))
        query = self.q(self.latent).view(self.num_heads, 1, -1) * self.scale
        # The keys' bias adds the same to every token's logit, so it drops out.
        attention = (x @ (query @ to_key)[:, 0].T).softmax(dim=1)
        values = torch.einsum("bhd,hcd->bhc", attention.mT @ x, to_value).flatten(1)
        pooled = self.proj(values + self.kv.bias.chunk(2)[1])
        return pooled + self.mlp(self.norm(pooled))
