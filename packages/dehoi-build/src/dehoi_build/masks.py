"""Small operations on bool [H, W] masks."""

import cv2
import numpy as np

from hoi_data.cues import Box

SPECK = 0.05
"""Pieces under this share of a mask's largest piece do not stretch its box."""
RIM = 0.02
"""The width of the frame's edge, as a share of its short side."""


def dilate(mask: np.ndarray, steps: int) -> np.ndarray:
    """Grow by `steps` pixels in a diamond, as ProPainter does."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return cv2.dilate(mask.astype(np.uint8), cross, iterations=steps) > 0


def resize(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """To the height and width that `shape` starts with."""
    values = mask.astype(np.uint8) * 255
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_AREA) > 127


def boxes(mask: np.ndarray, *, apart: bool) -> list[Box]:
    """The box around a mask, or `apart` around each piece, largest first. Specks are left out."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    pieces = sorted(stats[1:].tolist(), key=lambda piece: -piece[4])
    found = [(x, y, x + w, y + h) for x, y, w, h, area in pieces if area >= SPECK * pieces[0][4]]
    if apart or not found:
        return found
    lefts, tops, rights, bottoms = zip(*found, strict=True)
    return [(min(lefts), min(tops), max(rights), max(bottoms))]


def hull(mask: np.ndarray) -> np.ndarray:
    """The smallest convex region around the mask."""
    canvas = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(canvas, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), (1,))
    return canvas > 0


def iou(a: np.ndarray, b: np.ndarray) -> float:
    return float((a & b).sum() / max((a | b).sum(), 1))


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The share of the smaller mask that lies in the other."""
    return float((a & b).sum() / max(min(a.sum(), b.sum()), 1))


def rim(shape: tuple[int, ...]) -> np.ndarray:
    """The pixels along the frame's edge."""
    mask, width = np.ones(shape, bool), max(2, round(RIM * min(shape)))
    mask[width:-width, width:-width] = False
    return mask


def reaches_edge(mask: np.ndarray) -> bool:
    return bool(mask[rim(mask.shape)].any())
