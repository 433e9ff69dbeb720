"""Following optical flow from frame to frame."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Step(NamedTuple):
    frame: int
    source: int
    """The neighbour that the frame draws on."""
    flow: Tensor
    """[1, 2, H, W], from the frame to its source."""
    trusted: Tensor
    """bool [1, 1, H, W]: where the opposite flow leads back."""


def sweep(forward: Tensor, backward: Tensor, *, rising: bool) -> Iterator[Step]:
    """Every frame but the one that the sweep starts on. Flows are [T - 1, 2, H, W]."""
    pairs = range(len(forward))
    there, back = (backward, forward) if rising else (forward, backward)
    for t in pairs if rising else reversed(pairs):
        frame, source = (t + 1, t) if rising else (t, t + 1)
        yield Step(frame, source, there[t, None], _trust(there[t, None], back[t, None]))


def positions(like: Tensor) -> Tensor:
    """The x and y [2, H, W] of each pixel of [..., H, W]."""
    ys, xs = (torch.arange(n, dtype=torch.float32, device=like.device) for n in like.shape[-2:])
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))


def warp(values: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """Sample [N, C, H, W] where flow [N, 2, H, W] points. Outside the frame there are zeros."""
    height, width = flow.shape[-2:]
    x, y = (positions(flow) + flow).unbind(1)
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], dim=-1)
    return F.grid_sample(values, grid, mode=mode, align_corners=True)


def _trust(there: Tensor, back: Tensor) -> Tensor:
    back = warp(back, there)
    return _squared(there + back) < 0.01 * (_squared(there) + _squared(back)) + 0.5


def _squared(flow: Tensor) -> Tensor:
    return flow.square().sum(1, keepdim=True)
