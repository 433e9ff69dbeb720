"""The versions of a clip: what each removes, and the controls."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

import cv2
import numpy as np

from dehoi_build import masks
from dehoi_build.inpainting.base import Inpainter, Removal
from dehoi_build.inpainting.fields import grid, sample
from dehoi_build.prompts import Kind
from dehoi_build.settings import Settings
from dehoi_build.spool import Spool
from hoi_data.testbeds import BACKGROUND_INPAINTED, HAND_CENTRIC, NEITHER, OBJECT_CENTRIC, ORIGINAL

# As shares of the frame's short side.
BLUR_SIGMA = 0.03
WARP_AMPLITUDE = 0.03
WARP_WAVELENGTH = 0.2

SHIFTS, GLIMPSES = 4, 8
"""The background control tries this many places along each side, on this many frames."""


def make_variants(
    frames: Spool,
    cues: Mapping[Kind, Spool],
    wanted: Sequence[int],
    inpainter: Inpainter,
    settings: Settings,
) -> Iterator[tuple[str, Iterable[np.ndarray]]]:
    """The name of each variant, and its `wanted` uint8 [H, W, 3] frames."""
    yield ORIGINAL, (frames[t] for t in wanted)
    flows = inpainter.flows(frames)
    removals = cue_removals(cues["hand"], cues["object"], settings.dilation)
    for name, removal in removals.items():
        filled = Spool(frames.folder, inpainter.fill(frames, flows, removal, wanted))
        yield name, filled
        for control in settings.controls:
            if control in DISTORTIONS:
                holes = (removal.holes[t] for t in wanted)
                yield f"{name}_{control}", map(DISTORTIONS[control], filled, holes)
    both = removals[HAND_CENTRIC].foreground
    if "neither" in settings.controls:
        yield NEITHER, inpainter.fill(frames, flows, Removal(holes=both, foreground=both), wanted)
    if "background" in settings.controls:
        removal = background_removal(both)
        yield BACKGROUND_INPAINTED, inpainter.fill(frames, flows, removal, wanted)


def cue_removals(hands: Spool, objects: Spool, dilation: int) -> dict[str, Removal]:
    """A hole never grows into the cue that stays. A pixel in both masks is the hand's."""
    without_object, without_hands, foreground, visible = (Spool(hands.folder) for _ in range(4))
    for t, (hand, thing) in enumerate(zip(hands, objects, strict=True)):
        visible[t] = thing & ~hand
        without_object[t] = masks.dilate(thing, dilation) & ~hand
        without_hands[t] = masks.dilate(hand, dilation) & ~visible[t]
        foreground[t] = masks.dilate(hand | thing, dilation)
    return {
        HAND_CENTRIC: Removal(holes=without_object, foreground=foreground),
        OBJECT_CENTRIC: Removal(holes=without_hands, foreground=foreground, behind=visible),
    }


def background_removal(foreground: Spool) -> Removal:
    """Holes of the cues' own shape and motion, shifted to where they overlap the cues least."""
    height, width = foreground.shape
    shifts = list(product(*(np.arange(SHIFTS) * side // SHIFTS for side in (height, width))))
    glimpses = foreground.stack(range(0, len(foreground), math.ceil(len(foreground) / GLIMPSES)))
    shift = min(shifts, key=lambda shift: (np.roll(glimpses, shift, (1, 2)) & glimpses).sum())
    holes = Spool(foreground.folder, (np.roll(mask, shift, (0, 1)) & ~mask for mask in foreground))
    both = Spool(foreground.folder, map(np.logical_or, holes, foreground))
    return Removal(holes=holes, foreground=both)


def _blur(frame: np.ndarray, hole: np.ndarray) -> np.ndarray:
    blurred = cv2.GaussianBlur(frame, (0, 0), BLUR_SIGMA * min(hole.shape))
    return np.where(hole[..., None], blurred, frame)


def _warp(frame: np.ndarray, hole: np.ndarray) -> np.ndarray:
    pixels, side = grid(hole.shape), min(hole.shape)
    ripple = WARP_AMPLITUDE * side * np.sin(2 * np.pi / (WARP_WAVELENGTH * side) * pixels)
    return np.where(hole[..., None], sample(frame, pixels + ripple[..., ::-1]), frame)


DISTORTIONS = {"blurred": _blur, "warped": _warp}
