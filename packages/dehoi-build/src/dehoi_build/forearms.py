"""From a hand whose box ends at the wrist to the whole arm, as far as the frame's edge.

Asked about one point of a hand, SAM 2 offers rough masks of ever larger wholes. They show where
the arm leaves the frame. A box from the hand to there then gives a clean mask, sleeve and all.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import cv2
import numpy as np

from dehoi_build import masks
from hoi_data.box_units import corner_scale
from hoi_data.cues import Box

Point = tuple[float, float]
Guess = tuple[np.ndarray, float]
"""A bool [H, W] mask, and the IoU that SAM 2 expects of it."""

CONFIDENT = 0.75
HAND_KEPT = 0.6
"""An arm includes this share of its hand."""
SUGGESTED = 0.33
"""An arm's IoU with some rough mask, beyond the hand's box. SAM 2 finds something in any box."""
SPILL = 0.15
"""Less than this beyond a hand, as a share of its area, is no arm."""
WIDEST = 2.5
"""An arm's greatest width, in lengths of its hand's box. A table is wider."""
LARGEST = 0.4
"""An arm's greatest area, as a share of the frame."""
WATCH = 0.015
"""Pieces within twice this share of the frame's long side are one arm."""
TRESPASS, BULK = 0.3, 0.5
"""What a guess's score loses for covering another thing, and for covering the whole frame."""


class Segmenter(Protocol):
    def __call__(
        self, box: Box | None, inside: Sequence[Point] = (), outside: Sequence[Point] = ()
    ) -> list[Guess]:
        """Guesses on one frame. Coordinates are fractions of it."""


def with_forearm(
    segment: Segmenter,
    box: Box,
    hand: np.ndarray,
    hands: Sequence[np.ndarray] = (),
    things: Sequence[np.ndarray] = (),
) -> np.ndarray | None:
    """`hand`, the mask in `box`, with its arm. None if the box holds all of it, or none is found.

    The frame's other `hands` and its `things` are what the arm should leave out.
    """
    if not hand.any():
        return None
    hands, things = (
        [mask for mask in group if mask.any() and masks.overlap(mask, hand) < 0.5]
        for group in (hands, things)
    )
    length = max(np.subtract(box[2:], box[:2]) * hand.shape[::-1])
    beyond = ~np.any([_inside(box, hand.shape), *things], axis=0)

    def ask(within: Box | None, *parts: np.ndarray) -> list[Guess]:
        inside = [_core(part) for part in (hand, *parts) if part.any()]
        guesses = segment(within, inside, [_core(other) for other in hands])
        return [(_joined(mask, hand), score) for mask, score in guesses]

    rough = ask(None)

    def is_arm(mask: np.ndarray, score: float) -> bool:
        return bool(
            score >= CONFIDENT
            and (mask & hand).sum() >= HAND_KEPT * hand.sum()
            and mask.mean() <= LARGEST
            and 2 * _depth(mask).max() <= WIDEST * length
            and masks.reaches_edge(mask)
            and any(masks.iou(mask & beyond, other & beyond) >= SUGGESTED for other, _ in rough)
        )

    def merit(guess: Guess) -> float:
        mask, score = guess
        taken = sum(mask[other].mean() for other in (*hands, *things))
        return float(score - TRESPASS * taken - BULK * mask.mean())

    # A hand at the edge may have no arm in view, and the next larger whole is then the body.
    if masks.reaches_edge(hand) and (max(rough, key=merit)[0] & beyond).sum() < SPILL * hand.sum():
        return None
    guesses = list(rough)
    for wider, mask in _arm_boxes(box, hand, rough):
        guesses += ask(wider, mask & beyond & _inside(wider, hand.shape))
    arms = [guess for guess in guesses if is_arm(*guess)]
    return hand | _forearm(max(arms, key=merit)[0], hand) if arms else None


def _arm_boxes(
    box: Box, hand: np.ndarray, rough: Sequence[Guess]
) -> Iterator[tuple[Box, np.ndarray]]:
    """`box`, stretched to each distinct place where a rough mask leaves, and that mask."""
    tried: list[np.ndarray] = []
    for mask, _ in rough:
        for exit_box in _exits(mask, hand)[:2] or _heading(mask, hand):
            edge = np.clip(exit_box / corner_scale(hand.shape[::-1]), 0, 1)
            wider = np.r_[np.minimum(box[:2], edge[:2]), np.maximum(box[2:], edge[2:])]
            if all(np.abs(wider - other).max() > 0.06 for other in tried):
                tried.append(wider)
                yield tuple(wider.tolist()), mask


def _exits(mask: np.ndarray, hand: np.ndarray) -> list[np.ndarray]:
    """Pixel boxes of the stretches of the frame's edge that `mask` covers, nearest first."""
    stretches = masks.boxes(mask & masks.rim(mask.shape), apart=True)
    centre = np.tile(_centre(hand), 2)
    return sorted(map(np.array, stretches), key=lambda stretch: np.abs(stretch - centre).sum())


def _heading(mask: np.ndarray, hand: np.ndarray) -> list[np.ndarray]:
    """Where an arm that `mask` follows only as far as a sleeve would meet the edge."""
    stump, start = mask & ~hand, _centre(hand)
    if stump.sum() < SPILL * hand.sum():
        return []
    step = _centre(stump) - start
    room = np.where(step > 0, hand.shape[::-1] - start, start)
    end = start + step * np.min(room / np.maximum(np.abs(step), 1e-6))
    radius = np.sqrt(hand.sum()) / 2
    return [np.r_[end - radius, end + radius]]


def _forearm(arm: np.ndarray, hand: np.ndarray) -> np.ndarray:
    """The part of `arm` between the hand and the edge. Any other is something that it holds."""
    gap = round(WATCH * max(arm.shape))
    clear = _joined(arm & ~masks.dilate(hand, gap), masks.rim(arm.shape))
    return arm & masks.dilate(clear, 2 * gap) if clear.any() else arm


def _joined(mask: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """The pieces of `mask` that are connected to `seed`."""
    bridged = masks.dilate(mask, round(WATCH * max(mask.shape)))
    _, pieces = cv2.connectedComponents(bridged.astype(np.uint8))
    return mask & np.isin(pieces, np.unique(pieces[mask & seed]))


def _inside(box: Box, shape: tuple[int, ...]) -> np.ndarray:
    left, top, right, bottom = (corner_scale(shape[::-1]) * box).round().astype(int)
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def _depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the outline."""
    return cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def _core(mask: np.ndarray) -> Point:
    """The point deepest inside, as fractions of the frame."""
    y, x = divmod(int(_depth(mask).argmax()), mask.shape[1])
    return x / mask.shape[1], y / mask.shape[0]


def _centre(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask).mean(axis=0)[::-1]
