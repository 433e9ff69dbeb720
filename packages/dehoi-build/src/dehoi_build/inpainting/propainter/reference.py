"""ProPainter with the savings off: the whole clip in memory, and every window from scratch.

The builder does not use it. It is what `ProPainter` is tested and counted against.
"""

import numpy as np
import torch
from torch import Tensor

from dehoi_build.inpainting.propainter.copying import copy_pixels
from dehoi_build.inpainting.propainter.pixels import (
    blend,
    frame_tensor,
    hole_tensor,
    paste,
    to_levels,
)
from dehoi_build.inpainting.propainter.raft import enlarged
from dehoi_build.inpainting.propainter.schedule import Schedule
from dehoi_build.inpainting.propainter.tiles import find_tiles
from dehoi_build.inpainting.propainter.weights import Networks


def inpaint(
    networks: Networks, schedule: Schedule, frames: np.ndarray, holes: np.ndarray
) -> np.ndarray:
    """uint8 frames [T, H, W, 3], with their bool holes [T, H, W] filled."""
    pixels, masks = frame_tensor(frames, networks.device), hole_tensor(holes, networks.device)
    flows = _complete(networks, schedule, flows_of(networks, schedule, pixels), masks)
    filled, remaining = _copy(schedule, pixels, masks, flows)
    generated = _generate(networks, schedule, filled, torch.cat([masks, remaining], dim=1), flows)
    return np.stack([paste(generated[t], frames[t], holes[t]) for t in range(len(frames))])


def flows_of(networks: Networks, schedule: Schedule, pixels: Tensor) -> Tensor:
    """Frames [T, 3, H, W] to flows [2, T - 1, 2, H, W], forward and then backward."""
    count, _, height, width = pixels.shape
    flows, frames = pixels.new_empty(2, count - 1, 2, height, width), enlarged(pixels).split(1)
    for t in range(count - 1):
        for direction, pair in enumerate([(frames[t], frames[t + 1]), (frames[t + 1], frames[t])]):
            predictions = networks.raft(*pair, num_flow_updates=schedule.raft_updates)
            flows[direction, t] = predictions[-1][0, :, :height, :width]
    return flows


def _complete(networks: Networks, schedule: Schedule, flows: Tensor, holes: Tensor) -> Tensor:
    completed = torch.empty_like(flows)
    for chunk in schedule.flow_chunks(len(holes)):
        start, stop = chunk.read.start, chunk.read.stop
        both = networks.completion(*flows[:, start:stop], holes[start : stop + 1])
        completed[:, chunk.kept] = torch.stack(both)[:, chunk.inner]
    return completed


def _copy(
    schedule: Schedule, pixels: Tensor, holes: Tensor, flows: Tensor
) -> tuple[Tensor, Tensor]:
    filled, remaining = torch.empty_like(pixels), torch.empty_like(holes)
    for chunk in schedule.copy_chunks(len(pixels)):
        start, stop = chunk.read.start, chunk.read.stop
        copied, left = copy_pixels(
            pixels[start:stop], holes[start:stop], *flows[:, start : stop - 1]
        )
        filled[chunk.kept], remaining[chunk.kept] = copied[chunk.inner], left[chunk.inner]
    return filled, remaining


def _generate(
    networks: Networks, schedule: Schedule, filled: Tensor, masks: Tensor, flows: Tensor
) -> dict[int, np.ndarray]:
    generator = networks.generator
    canvas: dict[int, np.ndarray] = {}
    for window in schedule.windows(len(filled)):
        frames, start, stop = list(window.frames), window.local.start, window.local.stop
        x = generator.encode(filled[frames], masks[frames])
        x = generator.propagate(x, masks[start:stop], *flows[:, start : stop - 1])
        x = generator.attend(x, find_tiles(masks[start:stop, :1], networks.device), slice(None))
        painted = to_levels(generator.decode(x[: stop - start]))
        for t, pixels in zip(window.local, painted, strict=True):
            canvas[t] = blend(canvas.get(t), pixels)
    return canvas
