"""LaViLa's block: attention over time, attention over space, then an MLP."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from timm.layers import Mlp
from timm.layers.activations import QuickGELU
from torch import Tensor, nn

from hoi_encoder.layers import Attention, attend
from hoi_encoder.lean import is_frozen, lean_linear

QUICK_GELU_GAIN = 1.702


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

        def grouped(patches: Tensor, cls: Tensor | None = None) -> Tensor:
            """[B, T * n, D] to [B * groups, heads, members, D / heads]."""
            groups = patches.unflatten(2, (self.heads, -1)).unflatten(1, (frames, -1))
            groups = groups.movedim(1 if self.over_time else 2, 3)
            if cls is not None:
                cls = cls.unflatten(2, (self.heads, 1, -1)).expand(-1, groups.shape[1], -1, -1, -1)
                groups = torch.cat([cls, groups], dim=3)
            return groups.flatten(0, 1)

        def within_groups(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            few = self.over_time and not q.is_cuda
            mixed = (_unfused if few else F.scaled_dot_product_attention)(queries, keys, values)
            mixed = mixed.unflatten(0, (len(q), -1)).movedim(3, 1 if self.over_time else 2)
            return mixed.reshape(len(q), -1, q.shape[2])

        if not self.has_cls:
            return within_groups(grouped(q), grouped(k), grouped(v))
        # The gradient of a split is one copy. That of two slices is two fills, copies and a sum.
        (q_cls, q_own), (k_cls, k_own), (v_cls, v_own) = (
            x.split([1, x.shape[1] - 1], dim=1) for x in (q, k, v)
        )
        own = within_groups(grouped(q_own), grouped(k_own, k_cls), grouped(v_own, v_cls))
        return torch.cat([attend(q_cls, k, v, self.heads), own], dim=1)


def _unfused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """On a CPU, the fused kernel's cost for each group outweighs attention over a few frames."""
    return (q @ k.mT).mul(q.shape[-1] ** -0.5).softmax(dim=-1) @ v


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

    def forward(self, x: Tensor, frames: int, lean: bool = False, over_time: bool = True) -> Tensor:
        """With `lean`, each frozen part takes the path that gives the same in less memory."""

        def attention(part: DividedAttention, norm: nn.Module, x: Tensor) -> Tensor:
            if lean and is_frozen(norm, part):
                return _lean_attention(part, norm, x, frames)
            return part(norm(x), frames)

        timed = x + attention(self.time, self.time_norm, x) if over_time else x
        # The residual is x, not `timed`: LaViLa's weights were trained that way.
        x = x + attention(self.space, self.space_norm, timed)
        if lean and is_frozen(self.mlp_norm, self.mlp):
            return _add_lean_mlp(self.mlp, self.mlp_norm, x)
        return x + self.mlp(self.mlp_norm(x))


def _lean_attention(part: DividedAttention, norm: nn.Module, x: Tensor, frames: int) -> Tensor:
    def mix(packed: Tensor) -> Tensor:
        q, k, v = packed.chunk(3, dim=-1)
        return part.mix(q, k, v, frames)

    return lean_linear(lean_linear(x, norm, [part.q, part.k, part.v]), mix, [part.out])


def _add_lean_mlp(mlp: Mlp, norm: nn.LayerNorm, x: Tensor) -> Tensor:
    # QuickGELU(h) is SiLU(g h) / g. With the MLP run at g times its scale, it is one kernel.
    gain, act = (QUICK_GELU_GAIN, F.silu) if isinstance(mlp.act, QuickGELU) else (1.0, mlp.act)

    def normed(x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], gain * norm.weight, gain * norm.bias, norm.eps)

    hidden = lean_linear(x, normed, [mlp.fc1], gain)
    return x.add(lean_linear(hidden, act, [mlp.fc2], gain), alpha=1 / gain)
