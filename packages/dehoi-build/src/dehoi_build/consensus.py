"""Which of a detector's boxes show the same thing, and which things to believe in.

Frames with boxes are seconds apart, so position says little. Instead SAM 2 looks for each thing
on the other marked frames, and the boxes that it lands on agree with it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dehoi_build import masks

AGREE = 0.4
"""The IoU from which two masks on one frame show the same thing."""
MAX_CANDIDATES = 6
MOSTLY_HAND = 0.6
TOUCH = 0.015
"""Masks within this share of the frame's long side touch."""

Sighting = tuple[int, np.ndarray]
"""A frame, and the bool [H, W] mask of one of its boxes."""


class Finder(Protocol):
    def prompt_mask(self, t: int, mask: np.ndarray) -> None: ...

    def find(self, t: int, prompt: int) -> np.ndarray: ...


@dataclass(frozen=True)
class Candidate:
    """One thing, with masks by frame."""

    seen: dict[int, np.ndarray]
    """From the boxes that show it."""
    found: dict[int, np.ndarray]
    """On every marked frame, whether a box shows it or not."""


def candidates(
    sightings: Sequence[Sighting], frames: Sequence[int], finder: Callable[[], Finder]
) -> list[Candidate]:
    """The distinct things among `sightings`, sought on all the marked `frames`.

    Each starts from the first sighting that agrees with none so far.
    """
    things: list[Candidate] = []
    for t, mask in sightings:
        known = any(masks.iou(thing.found[t], mask) >= AGREE for thing in things)
        if mask.any() and not known and len(things) < MAX_CANDIDATES:
            things.append(_follow(t, mask, sightings, frames, finder()))
    return things


def _follow(
    start: int,
    mask: np.ndarray,
    sightings: Sequence[Sighting],
    frames: Sequence[int],
    finder: Finder,
) -> Candidate:
    seen, found = {start: mask}, {start: mask}
    finder.prompt_mask(start, mask)
    for t in sorted(set(frames) - {start}, key=lambda t: abs(t - start)):
        found[t] = finder.find(t, min(seen, key=lambda other: abs(other - t)))
        here = [each for frame, each in sightings if frame == t]
        agreement = [masks.iou(each, found[t]) for each in here]
        if max(agreement, default=0) >= AGREE:
            seen[t] = found[t] = here[int(np.argmax(agreement))]
            finder.prompt_mask(t, seen[t])
    return Candidate(seen, found)


def believed_hands(hands: Sequence[Candidate], most: int) -> list[Candidate]:
    """Up to `most` hands. One box alone is believed only if an arm joins it to the frame's edge."""

    def evidence(hand: Candidate) -> int:
        return sum(1 + masks.reaches_edge(mask) for mask in hand.seen.values())

    ranked = sorted(hands, key=evidence, reverse=True)
    return [hand for hand in ranked[:most] if evidence(hand) > 1] or ranked[:1]


def without_hands(sightings: Sequence[Sighting], hands: Mapping[int, np.ndarray]) -> list[Sighting]:
    """Sightings of objects, less the hands' pixels and less those that are really a hand."""
    return [
        (t, mask & ~hands[t])
        for t, mask in sightings
        if (mask & hands[t]).sum() < MOSTLY_HAND * mask.sum()
    ]


def handled_object(things: Sequence[Candidate], hands: Mapping[int, np.ndarray]) -> Candidate:
    """A thing scores a point for each box that shows it, and each frame where a hand touches it."""
    near = {t: masks.dilate(mask, round(TOUCH * max(mask.shape))) for t, mask in hands.items()}

    def score(thing: Candidate) -> tuple[int, int]:
        touches = sum(bool((mask & near[t]).any()) for t, mask in thing.found.items())
        return len(thing.seen) + touches, len(thing.seen)

    return max(things, key=score)
