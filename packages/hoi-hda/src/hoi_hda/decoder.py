"""The HDA decoder (section 3.2 of the paper) and its box and semantic heads."""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hoi_hda.layer import DecoderLayer
from hoi_hda.pointing import Pointers


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    """A decoder's sizes. The defaults are Helping Hands'."""

    token_width: int
    tubes: int
    embed_dim: int
    text_width: int | None = None
    """The input of the decoder's own text projection, if it has one."""
    frames: int = 4
    width: int = 512
    depth: int = 6
    heads: int = 8
    mlp_width: int = 2048
    hand_queries: int = 2
    object_queries: int = 10
    dropout: float = 0.1
    box_scores: bool = False
    """Whether a head says which queries hold a box. The paper's decoder has none."""
    pointers: bool = False
    """Whether it has those of `pointing.py`, which the paper's decoder lacks too."""

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"A width of {self.width} cannot be split into {self.heads} heads.")

    @property
    def hands(self) -> slice:
        return slice(0, self.hand_queries)

    @property
    def objects(self) -> slice:
        return slice(self.hand_queries, self.hand_queries + self.object_queries)


class HDADecoder(nn.Module):
    """Queries for the hands, then the objects, then the video, which read the encoder's tokens."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.queries = _table(config.hand_queries + config.object_queries + 1, width)
        self.input = nn.Linear(config.token_width, width, bias=False)
        self.input_norm = nn.LayerNorm(width)
        self.space_embed = _table(config.tubes, width)
        self.time_embed = _table(config.frames, width)
        self.layers = nn.ModuleList(
            DecoderLayer(width, config.heads, config.mlp_width, config.dropout)
            for _ in range(config.depth)
        )
        self.norm = nn.LayerNorm(width)
        self.semantic_head = _mlp(width, width, config.embed_dim)
        self.frame_embed = _table(config.frames, width)
        self.frame_projection = nn.Linear(2 * width, width)
        self.box_head = _mlp(width, width, width, 4)
        self.score_head = _mlp(2 * width + 4, width, 1) if config.box_scores else None
        self.pointers = (
            Pointers(config.token_width, config.tubes, config.embed_dim, config.dropout)
            if config.pointers
            else None
        )
        self.text_projection = (
            nn.Sequential(nn.ReLU(), nn.Linear(config.text_width, config.embed_dim))
            if config.text_width
            else None
        )

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        """[B, T, n, D] patch tokens, at the [B, n] `visible` tubes or all, to [B, Q, C] states."""
        memory = self.input_norm(self.input(tokens))
        space = (
            self.space_embed[None] if visible is None else F.embedding(visible, self.space_embed)
        )
        keys = memory + (space[:, None] + _for_frames(self.time_embed, tokens.shape[1])[:, None])
        keys, memory = keys.flatten(1, 2), memory.flatten(1, 2)
        state = self.queries.new_zeros(tokens.shape[0], *self.queries.shape)
        for layer in self.layers:
            state = layer(state, self.queries, keys, memory)
        return self.norm(state)

    def embed(self, states: Tensor) -> Tensor:
        """[B, Q, C] states to [B, Q, E] in the space of the texts. The last is the video's."""
        return self.semantic_head(states)

    def boxes(self, states: Tensor, frames: int) -> Tensor:
        """[B, Q, C] states to float32 [B, frames, Q, 4]: centre and size, as fractions."""
        pairs = self._in_each_frame(states, frames)
        return self.box_head(self.frame_projection(pairs)).float().sigmoid()

    def scores(self, states: Tensor, boxes: Tensor) -> Tensor | None:
        """float32 [B, T, Q] logits that each of the [B, T, Q, 4] boxes would be matched.

        The head only watches: its inputs are detached, so no gradient reaches the rest.
        """
        if self.score_head is None:
            return None
        pairs = self._in_each_frame(states, boxes.shape[1])
        return self.score_head(torch.cat([pairs, 8 * boxes - 4], dim=-1).detach())[..., 0].float()

    def _in_each_frame(self, states: Tensor, frames: int) -> Tensor:
        when = _for_frames(self.frame_embed, frames)[:, None]
        return torch.cat(torch.broadcast_tensors(states[:, None], when), dim=-1)

    def add_lora(self, *, rank: int = 8, alpha: float = 4) -> None:
        """Freeze the decoder, and give each attention and feed-forward projection an adapter."""
        from peft import LoraConfig, inject_adapter_in_model  # Takes seconds to import.

        targets = r"layers\.\d+\.(\w+_attention\.(q|k|v|out)|fc1|fc2)"
        config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=targets)  # type: ignore[arg-type]
        inject_adapter_in_model(config, self)

    def head_parameters(self) -> list[nn.Parameter]:
        """Those of the box head, the semantic head and the text projection."""
        heads = ("semantic_head", "box_head", "score_head", "frame_", "text_projection")
        return [p for name, p in self.named_parameters() if name.startswith((*heads, "pointers"))]


def _table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, width))


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _for_frames(table: Tensor, frames: int) -> Tensor:
    """The encoder's rule for other clip lengths: interpolate to grow, truncate to shrink."""
    grow = frames > len(table)
    return F.interpolate(table.T[None], frames, mode="linear")[0].T if grow else table[:frames]
