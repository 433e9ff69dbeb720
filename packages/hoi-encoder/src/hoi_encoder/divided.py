"""LaViLa's block: attention over time, attention over space, then an MLP."""

from collections.abc import Callable

import torch
from timm.layers import Mlp
from torch import Tensor, nn

from hoi_encoder.layers import Attention, attend


class DividedAttention(Attention):
    """Patches attend within their tube (`over_time`) or their frame, and to CLS. CLS sees all."""

    def __init__(self, width: int, heads: int, *, over_time: bool, has_cls: bool) -> None:
        super().__init__(width, heads)
        self.over_time, self.has_cls = over_time, has_cls

    def forward(self, x: Tensor, frames: int) -> Tensor:  # type: ignore[override]
        """[B, L, D] tokens: CLS if there is one, then the patches of each frame in turn."""
        return self.out(self.mix(self.q(x), self.k(x), self.v(x), frames))

    def mix(self, q: Tensor, k: Tensor, v: Tensor, frames: int) -> Tensor:
        """The attention itself, between the input and output projections. All are [B, L, D]."""
        first = int(self.has_cls)

        def grouped(x: Tensor, *, with_cls: bool) -> Tensor:
            groups = x[:, first:].unflatten(1, (frames, -1))
            groups = groups.transpose(1, 2) if self.over_time else groups
            if with_cls:
                groups = torch.cat([x[:, None, :1].expand(-1, groups.shape[1], -1, -1), groups], 2)
            return groups.flatten(0, 1)

        keys, values = grouped(k, with_cls=self.has_cls), grouped(v, with_cls=self.has_cls)
        patches = attend(grouped(q, with_cls=False), keys, values, self.heads)
        patches = patches.unflatten(0, (len(q), -1))
        patches = (patches.transpose(1, 2) if self.over_time else patches).flatten(1, 2)
        if not self.has_cls:
            return patches
        return torch.cat([attend(q[:, :1], k, v, self.heads), patches], dim=1)


class DividedBlock(nn.Module):
    def __init__(
        self,
        width: int,
        heads: int,
        mlp_width: int,
        *,
        activation: Callable[..., nn.Module],
        eps: float,
        has_cls: bool,
    ) -> None:
        super().__init__()
        self.time_norm = nn.LayerNorm(width, eps)
        self.time = DividedAttention(width, heads, over_time=True, has_cls=has_cls)
        self.space_norm = nn.LayerNorm(width, eps)
        self.space = DividedAttention(width, heads, over_time=False, has_cls=has_cls)
        self.mlp_norm = nn.LayerNorm(width, eps)
        self.mlp = Mlp(width, mlp_width, act_layer=activation)  # type: ignore[arg-type]

    def forward(self, x: Tensor, frames: int) -> Tensor:
        timed = x + self.time(self.time_norm(x), frames)
        # The residual is x, not `timed`: LaViLa's weights were trained that way.
        x = x + self.space(self.space_norm(timed), frames)
        return x + self.mlp(self.mlp_norm(x))
