"""The video tower. It computes only the tubes that it is told are visible."""

from dataclasses import dataclass
from functools import partial

import torch
from timm.layers import AttentionPoolLatent
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hoi_encoder.divided import DividedBlock
from hoi_encoder.layers import ACTIVATIONS, positions, select_tubes, table


@dataclass(frozen=True, kw_only=True)
class VideoConfig:
    """A video tower's sizes. The defaults are LaViLa's choices."""

    image_size: int
    patch_size: int
    width: int
    depth: int
    heads: int
    mlp_width: int
    frames: int = 4
    """Rows of the temporal table. It is resized for clips of any other length."""
    pool: str = "cls"
    """`cls`, or without a CLS token, `attention` (SigLIP's head) or `mean`."""
    embed_dim: int | None = None
    """The size of a projection after pooling, if there is one."""
    activation: str = "quick_gelu"
    eps: float = 1e-6
    pre_norm_eps: float | None = 1e-5
    """Of a norm before the first block, if there is one."""
    patch_bias: bool = False

    def __post_init__(self) -> None:
        if self.image_size % self.patch_size:
            raise ValueError(f"Patches of {self.patch_size} do not tile {self.image_size} pixels.")
        if self.pool not in ("cls", "attention", "mean"):
            raise ValueError(f"Unknown pooling {self.pool!r}. Choose cls, attention or mean.")

    @property
    def tubes(self) -> int:
        return (self.image_size // self.patch_size) ** 2


class TimeSformer(nn.Module):
    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        self.config = config
        self.checkpointing = False
        """Whether to recompute each block in the backward pass, to save memory."""
        self.lean = False
        """Whether frozen layers take the path in `lean.py`. `add_lora` switches it on."""
        width, has_cls = config.width, config.pool == "cls"
        activation = ACTIVATIONS[config.activation]
        self.patch_embed = nn.Linear(3 * config.patch_size**2, width, bias=config.patch_bias)
        self.cls = table(1, width, 0.02) if has_cls else None
        self.space_embed = table(config.tubes, width, 0.02)
        self.time_embed = table(config.frames, width, 0.02)
        self.pre_norm = (
            nn.LayerNorm(width, config.pre_norm_eps) if config.pre_norm_eps else nn.Identity()
        )
        sizes = (width, config.heads, config.mlp_width)
        self.blocks = nn.ModuleList(
            DividedBlock(*sizes, activation=activation, eps=config.eps, has_cls=has_cls)
            for _ in range(config.depth)
        )
        self.norm = nn.LayerNorm(width, config.eps)
        self.head = _attention_head(config) if config.pool == "attention" else None
        self.projection = (
            nn.Linear(width, config.embed_dim, bias=False) if config.embed_dim else nn.Identity()
        )

    def forward(self, pixels: Tensor, visible: Tensor | None = None) -> Tensor:
        """Normalised [B, T, 3, H, W] pixels to [B, L, D] tokens.

        `visible` is [B, n] tube indices, and all N by default. The tokens are CLS, if there is
        one, then n for each frame in turn.
        """
        x = self.embed_patches(pixels, visible)
        frames = x.shape[1]
        x = (x + positions(self.space_embed, self.time_embed, frames, visible)).flatten(1, 2)
        if self.cls is not None:
            x = torch.cat([self.cls.expand(len(x), -1, -1), x], dim=1)
        x = self.pre_norm(x)
        for block in self.blocks:
            if self.checkpointing and torch.is_grad_enabled():
                x = checkpoint(block, x, frames, self.lean, use_reentrant=False)
            else:
                x = block(x, frames, self.lean)
        return self.norm(x)

    def embed_patches(self, pixels: Tensor, tubes: Tensor | None = None) -> Tensor:
        """[B, T, 3, H, W] pixels to [B, T, n, D] at the [B, n] `tubes`, before any position."""
        size, patch = self.config.image_size, self.config.patch_size
        if pixels.ndim != 5 or pixels.shape[2:] != (3, size, size):
            raise ValueError(f"Pixels must be [B, T, 3, {size}, {size}], not {list(pixels.shape)}.")
        grid = pixels.unflatten(4, (-1, patch)).unflatten(3, (-1, patch))
        patches = grid.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).flatten(2, 3)
        return self.patch_embed(select_tubes(patches, tubes))

    def patch_tokens(self, tokens: Tensor, frames: int) -> Tensor:
        """[B, L, D] tokens without CLS, as [B, frames, n, D]."""
        return tokens[:, int(self.cls is not None) :].unflatten(1, (frames, -1))

    def pool(self, tokens: Tensor, frames: int) -> Tensor:
        """[B, L, D] tokens to the tower's own video embedding, [B, E]."""
        if self.cls is not None:
            return self.projection(tokens[:, 0])
        if self.head is None:
            return self.projection(tokens.mean(dim=1))
        each_frame = self.head(self.patch_tokens(tokens, frames).flatten(0, 1))
        return self.projection(each_frame.unflatten(0, (-1, frames)).mean(dim=1))

    def temporal_parameters(self) -> list[nn.Parameter]:
        """What an image model lacks: the temporal table, and time attention with its norm."""
        return [p for name, p in self.named_parameters() if "time" in name]


def _attention_head(config: VideoConfig) -> nn.Module:
    return AttentionPoolLatent(
        config.width,
        num_heads=config.heads,
        mlp_ratio=(config.mlp_width + 0.5) / config.width,  # timm rounds the width down
        norm_layer=partial(nn.LayerNorm, eps=config.eps),  # type: ignore[arg-type]
        act_layer=ACTIVATIONS[config.activation],  # type: ignore[arg-type]
    )
