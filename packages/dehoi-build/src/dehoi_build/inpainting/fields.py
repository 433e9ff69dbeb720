"""Sampling and completing float32 [H, W, C] images and flow fields."""

from functools import lru_cache

import cv2
import numpy as np

MOTION_SAMPLES = 1500
FEWEST_SAMPLES = 12
LOCAL_MOTION = 0.01
"""How far trusted flow may stray from the dominant motion, as a share of the frame's side."""


@lru_cache(maxsize=2)
def grid(shape: tuple[int, int]) -> np.ndarray:
    """The x and y of each pixel: [H, W, 2]."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[::-1])))


def sample(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Bilinear, at positions [H, W, 2]."""
    x, y = cv2.split(positions)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def spread(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Extend the `known` pixels smoothly over the others. Zeros if none is known."""
    weight = known.astype(np.float32)
    return _push_pull(image * weight[..., None], weight)


def _push_pull(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    mean = weighted / np.maximum(weight, 1e-20)[..., None]
    if weight.size == 1 or weight.min() > 0.5:
        return mean
    coarse = _push_pull(cv2.pyrDown(weighted), cv2.pyrDown(weight))
    below = cv2.pyrUp(coarse, dstsize=weight.shape[::-1])
    return below + np.minimum(2 * weight, 1)[..., None] * (mean - below)


def complete_flow(flow: np.ndarray, guide: np.ndarray) -> np.ndarray | None:
    """Flow everywhere, from the flow in `guide`; None if that shows too little.

    It is the dominant affine motion, plus the nearby departures from it that parallax causes.
    """
    pixels = grid(guide.shape)
    stride = max(1, int(guide.sum()) // MOTION_SAMPLES)
    points, moves = (
        field.reshape(-1, 2)[np.flatnonzero(guide)[::stride]] for field in (pixels, flow)
    )
    if len(points) < FEWEST_SAMPLES:
        return None
    affine, _ = cv2.estimateAffine2D(points, points + moves, method=cv2.LMEDS)
    if affine is None:
        return None
    dominant = cv2.transform(pixels, affine) - pixels
    departure = flow - dominant
    trusted = guide & (cv2.magnitude(*cv2.split(departure)) < LOCAL_MOTION * min(guide.shape))
    return dominant + spread(departure, trusted)
