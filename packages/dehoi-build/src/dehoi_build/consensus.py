"""Which of a detector's boxes show the same thing, and which things to believe in.

Frames with boxes are seconds apart, so position says little. Instead SAM 2 looks for each thing
on the other marked frames, and the boxes that it lands on agree with it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from dehoi_build import masks

AGREE = 0.4
"""The IoU from which two masks on one frame show the same thing."""
CLOSELY = 0.8
"""A hand's box is a prompt only from this IoU. Below it, the box has half an arm or a shadow."""
SURE = 0.85
"""The trust from which one box alone makes a hand."""
CERTAIN = 1
"""The trust from which a box is a prompt though it agrees only loosely."""
MAX_CANDIDATES = 6
MOSTLY = 0.6
"""A mask with this share inside a hand is part of it."""
LARGE = 0.2
"""A thing with this share of the frame is likely the table, which hands always touch."""
TOUCH = 0.015
"""Masks within this share of the frame's long side touch."""


@dataclass(frozen=True)
class Sighting:
    """What one box shows."""

    frame: int
    mask: np.ndarray
    trust: float
    """About 1 for a clear outline, and less for a vague one."""


class Finder(Protocol):
    def prompt_mask(self, t: int, mask: np.ndarray) -> None: ...

    def find(self, t: int, prompt: int) -> np.ndarray: ...


@dataclass(frozen=True)
class Candidate:
    """One thing, with bool [H, W] masks by frame."""

    first: Sighting
    votes: int
    """The number of frames on which a box shows it."""
    prompts: dict[int, np.ndarray]
    found: dict[int, np.ndarray]
    """On every marked frame, whether a box shows it or not."""


def believed_hands(
    sightings: Sequence[Sighting], frames: Sequence[int], finder: Callable[[], Finder]
) -> list[Candidate]:
    """The distinct hands among `sightings`, sought on all the marked `frames`."""
    hands: list[Candidate] = []
    for seed in sorted(sightings, key=lambda s: (not masks.reaches_edge(s.mask), -s.trust)):
        known = any(masks.overlap(hand.found[seed.frame], seed.mask) >= MOSTLY for hand in hands)
        if seed.mask.any() and not known and len(hands) < MAX_CANDIDATES:
            hands.append(_follow(seed, sightings, frames, finder(), CLOSELY))
    believed = [
        hand
        for hand in hands
        if hand.votes > 1 or (hand.first.trust >= SURE and masks.reaches_edge(hand.first.mask))
    ]
    most = max(Counter(each.frame for each in sightings).values())
    # One more arm, for a hand that looks so different later that it counts as two.
    spare = [hand for hand in believed[most:] if masks.reaches_edge(hand.first.mask)]
    return believed[:most] + spare[:1] or hands[:1]


def handled_object(
    sightings: Sequence[Sighting], hands: Sequence[Candidate], finder: Callable[[], Finder]
) -> Candidate | None:
    """A thing scores a point for each box that shows it, and each frame where a hand touches it."""
    covered = {t: np.any([hand.found[t] for hand in hands], axis=0) for t in hands[0].found}
    near = {t: masks.dilate(mask, round(TOUCH * max(mask.shape))) for t, mask in covered.items()}
    sightings = [
        replace(each, mask=each.mask & ~covered[each.frame])
        for each in sightings
        if (each.mask & covered[each.frame]).sum() < MOSTLY * each.mask.sum()
    ]
    things: list[Candidate] = []
    for seed in sorted(sightings, key=lambda each: -each.trust):
        known = any(masks.iou(thing.found[seed.frame], seed.mask) >= AGREE for thing in things)
        if not known and len(things) < MAX_CANDIDATES:
            things.append(_follow(seed, sightings, list(covered), finder(), AGREE))

    def score(thing: Candidate) -> tuple[bool, int, int]:
        touches = sum(bool((mask & near[t]).any()) for t, mask in thing.found.items())
        return thing.first.mask.mean() < LARGE, thing.votes + touches, thing.votes

    return max(things, key=score, default=None)


def _follow(
    seed: Sighting,
    sightings: Sequence[Sighting],
    frames: Sequence[int],
    finder: Finder,
    prompt_iou: float,
) -> Candidate:
    """Look for `seed` on ever more distant frames, each time from the nearest prompt."""
    votes, prompts, found = 1, {seed.frame: seed.mask}, {seed.frame: seed.mask}
    finder.prompt_mask(seed.frame, seed.mask)
    for t in sorted(set(frames) - {seed.frame}, key=lambda t: abs(t - seed.frame)):
        found[t] = finder.find(t, min(prompts, key=lambda other: abs(other - t)))
        here = ((masks.iou(each.mask, found[t]), each) for each in sightings if each.frame == t)
        agreement, best = max(here, key=lambda pair: pair[0], default=(0, seed))
        votes += agreement >= AGREE
        if agreement >= (AGREE if best.trust >= CERTAIN else prompt_iou):
            prompts[t] = found[t] = best.mask
            finder.prompt_mask(t, best.mask)
    return Candidate(seed, votes, prompts, found)
