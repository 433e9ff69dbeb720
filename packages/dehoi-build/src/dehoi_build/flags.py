"""Signs that a track went wrong, for a person to check in the gallery."""

from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np

JUMP = 0.15
"""A move of the mask's centre between two frames, as a share of the frame's diagonal."""
GROWTH = 3
"""A change of area between two frames, as a factor."""
SMALL = 0.005
"""Below this share of the frame, a mask's area changes quickly for innocent reasons."""


def track_flags(name: str, track: Iterable[np.ndarray]) -> list[str]:
    """Sentences on where a track of bool [H, W] masks vanishes or jumps."""
    summaries = [_summary(mask) for mask in track]
    events: dict[str, list[int]] = {"vanishes": [], "jumps": []}
    for t, ((before, source), (after, target)) in enumerate(pairwise(summaries), start=1):
        smaller, larger = sorted([before, after])
        if not smaller:
            # Either way in time, since tracking also runs backward.
            events["vanishes"] += [t if before else t - 1] if larger else []
        elif abs(target - source) > JUMP or larger > GROWTH * max(smaller, SMALL):
            events["jumps"].append(t)
    return [
        f"the track of {name} {event} at {_listed(frames)}"
        for event, frames in events.items()
        if frames
    ]


def _summary(mask: np.ndarray) -> tuple[float, complex]:
    """The area as a share of the frame, and the centre in units of its diagonal."""
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    centre = complex(moments["m10"], moments["m01"]) / max(moments["m00"], 1)
    return moments["m00"] / mask.size, centre / float(np.hypot(*mask.shape))


def _listed(frames: list[int]) -> str:
    frames = sorted(set(frames))
    more = f" and {len(frames) - 5} more" if len(frames) > 5 else ""
    return f"frame{'s' * (len(frames) > 1)} {', '.join(map(str, frames[:5]))}{more}"
