"""torchvision's RAFT along a clip, without the work that its `forward` would repeat."""

from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.optical_flow.raft import RAFT, ConvGRU, upsample_flow

from dehoi_build.inpainting.propainter.warping import positions

SMALLEST_SIDE = 128
"""The correlation pyramid has no room in smaller frames."""
HIDDEN = 128
MOST_PAIRS = 12
CORRELATIONS = 2**26
"""A batch holds at most this many, unless one pair has more."""


def batch_size(height: int, width: int) -> int:
    cells = max(height, SMALLEST_SIDE) * max(width, SMALLEST_SIDE) // 64
    return max(1, min(MOST_PAIRS, CORRELATIONS // cells**2))


def enlarged(frames: Tensor) -> Tensor:
    """[T, 3, H, W], with edges repeated below and to the right if RAFT needs more."""
    below, right = (max(0, SMALLEST_SIDE - side) for side in frames.shape[-2:])
    return F.pad(frames, (0, right, 0, below), "replicate")


def clip_flows(
    raft: RAFT, batches: Iterable[Tensor], updates: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Forward and backward flow [2, H, W] for each pair, from a clip in batches [n, 3, H, W]."""
    carried: list[Tensor] = []
    for frames in batches:
        height, width = frames.shape[-2:]
        features = torch.cat([*carried, describe(raft, frames)])
        carried = [features[-1:]]
        if len(features) > 1:
            earlier, later = features[:-1], features[1:]
            forward = match(raft, earlier, later, updates)[..., :height, :width]
            backward = match(raft, later, earlier, updates)[..., :height, :width]
            yield from zip(forward, backward, strict=True)


def describe(raft: RAFT, frames: Tensor) -> Tensor:
    """[T, 3, H, W] to [T, 512, H/8, W/8]: features to match, then context."""
    frames = enlarged(frames)
    return torch.cat([raft.feature_encoder(frames), raft.context_encoder(frames)], dim=1)


def match(raft: RAFT, start: Tensor, end: Tensor, updates: int) -> Tensor:
    """Flow [N, 2, 8h, 8w] between described frames [N, 512, h, w]."""
    features, hidden, context = start.split([2 * HIDDEN, HIDDEN, HIDDEN], dim=1)
    raft.corr_block.build_pyramid(features.contiguous(), end[:, : 2 * HIDDEN].contiguous())
    block, hidden, context = raft.update_block, hidden.tanh(), context.relu()
    grus = [_Gru(gru, context) for gru in block.recurrent_block.children()]
    origins = targets = positions(start).expand(len(start), -1, -1, -1)
    for _ in range(updates):
        motion = block.motion_encoder(targets - origins, raft.corr_block.index_pyramid(targets))
        for gru in grus:
            hidden = gru(hidden, motion)
        targets = targets + block.flow_head(hidden)
    raft.corr_block.corr_pyramid = []  # It would keep its memory through the later stages.
    return upsample_flow(targets - origins, raft.mask_predictor(hidden))


class _Gru:
    """One of RAFT's recurrent units, for a context that stays the same through all updates."""

    def __init__(self, gru: ConvGRU, context: Tensor) -> None:
        self.update, self.reset, self.candidate = (
            _Gate(conv, context) for conv in (gru.convz, gru.convr, gru.convq)
        )

    def __call__(self, hidden: Tensor, motion: Tensor) -> Tensor:
        both = torch.cat([hidden, motion], dim=1)
        remembered = torch.cat([self.reset(both).sigmoid() * hidden, motion], dim=1)
        return hidden.lerp(self.candidate(remembered).tanh(), self.update(both).sigmoid())


class _Gate:
    """A convolution of [hidden, context, motion], with the context's third computed once."""

    def __init__(self, conv: nn.Conv2d, context: Tensor) -> None:
        for_hidden, for_context, for_motion = conv.weight.chunk(3, dim=1)
        self.weight, self.padding = torch.cat([for_hidden, for_motion], dim=1), conv.padding
        self.constant = F.conv2d(context, for_context, conv.bias, padding=self.padding)

    def __call__(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight, padding=self.padding) + self.constant
