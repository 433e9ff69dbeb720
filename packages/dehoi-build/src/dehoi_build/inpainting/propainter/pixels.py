"""Between frames as they are stored and tensors as the networks take them."""

import numpy as np
import torch
from torch import Tensor

MULTIPLE = 8


def padded(images: np.ndarray) -> np.ndarray:
    """Repeat the last row and column of [T, H, W, ...] until the sides are multiples of 8.

    Resizing instead would change pixels far from any hole.
    """
    sides = [(0, -side % MULTIPLE) for side in images.shape[1:3]]
    return np.pad(images, [(0, 0), *sides, *[(0, 0)] * (images.ndim - 3)], "edge")


def frame_tensor(frames: np.ndarray, device: torch.device) -> Tensor:
    """uint8 [T, H, W, 3] to padded [T, 3, H, W] in [-1, 1]."""
    levels = torch.from_numpy(padded(frames)).to(device).permute(0, 3, 1, 2).contiguous()
    return levels / 127.5 - 1


def hole_tensor(holes: np.ndarray, device: torch.device) -> Tensor:
    """bool [T, H, W] to padded [T, 1, H, W] of 0 and 1."""
    return torch.from_numpy(padded(holes)).to(device)[:, None].float()


def to_levels(frames: Tensor) -> np.ndarray:
    """[T, 3, H, W] in [-1, 1] to uint8 [T, H, W, 3], rounded down."""
    return ((frames + 1) * 127.5).to(torch.uint8).permute(0, 2, 3, 1).cpu().numpy()


def blend(earlier: np.ndarray | None, later: np.ndarray) -> np.ndarray:
    """Merge a window's uint8 version of a frame into what earlier windows made of it."""
    return later if earlier is None else ((earlier.astype(np.uint16) + later) // 2).astype(np.uint8)


def paste(generated: np.ndarray, frame: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """The uint8 [H, W, 3] frame, with its hole taken from the padded `generated` one."""
    height, width = hole.shape
    return np.where(hole[..., None], generated[:height, :width], frame)
