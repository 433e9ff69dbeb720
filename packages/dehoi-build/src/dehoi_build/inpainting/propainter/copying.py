"""Filling holes with real pixels from neighbouring frames. It has no weights."""

import torch
from torch import Tensor

from dehoi_build.inpainting.propainter.warping import sweep, warp

MOSTLY_KNOWN = 0.1
"""A source is used if at most this share of it is hole."""


def copy_pixels(
    frames: Tensor, holes: Tensor, forward: Tensor, backward: Tensor
) -> tuple[Tensor, Tensor]:
    """Frames [T, 3, H, W] with holes [T, 1, H, W] filled or grey, and the holes that remain.

    The flows [T - 1, 2, H, W] must be complete inside the holes.
    """
    frames, holes = frames * (1 - holes), holes.clone()
    for rising in (False, True):
        for t, source, flow, trusted in sweep(forward, backward, rising=rising):
            known = warp(holes[source, None], flow) <= MOSTLY_KNOWN
            fills = (trusted & known)[0] & (holes[t] > 0)
            pixels = warp(frames[source, None], flow, "nearest")[0]
            frames[t] = torch.where(fills, pixels, frames[t])
            holes[t].masked_fill_(fills, 0)
    return frames, holes
