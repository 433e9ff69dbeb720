"""From boxes as they were given to prompts worth tracking: arms added, and stray boxes left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dehoi_build import consensus, masks
from dehoi_build.consensus import Sighting
from dehoi_build.forearms import with_forearm
from dehoi_build.prompts import KINDS, Target
from dehoi_build.spool import Spool

if TYPE_CHECKING:
    from dehoi_build.sam2 import Footage

MAX_COMPARED_FRAMES = 12
"""Of a detector's frames, this many are used for hands, and as many for the object."""


def add_forearms(footage: "Footage", targets: Sequence[Target]) -> list[Target]:
    """Replace each hand's box that stops short of its arm by a mask of both."""
    arms = [Spool(footage.frames.folder) for _ in targets]
    refined = [(dict(target.masks), dict(target.boxes)) for target in targets]
    for t in sorted({t for target in targets if target.kind == "hand" for t in target.boxes}):
        for index, (mask, grown) in _masks_on(footage, targets, t, forearms=True).items():
            if grown:
                drawn, boxes = refined[index]
                arms[index][t] = mask
                drawn[t] = partial(arms[index].__getitem__, t)
                del boxes[t]
    return [
        replace(target, masks=drawn, boxes=boxes)
        for target, (drawn, boxes) in zip(targets, refined, strict=True)
    ]


def reconcile(footage: "Footage", targets: Sequence[Target], *, forearms: bool) -> list[Target]:
    """The hands and the one object that a detector's boxes agree on. `targets` has only boxes."""
    marked = ({t for each in targets if each.kind == kind for t in each.boxes} for kind in KINDS)
    frames = sorted({t for each in marked for t in _thinned(sorted(each))})
    sightings: dict[str, list[Sighting]] = {kind: [] for kind in KINDS}
    for t in frames:
        for index, (mask, _) in _masks_on(footage, targets, t, forearms=forearms).items():
            sightings[targets[index].kind].append((t, mask))

    # Whole arms, on frames that show the most hands, are the least likely to be mistaken.
    crowd = Counter(t for t, _ in sightings["hand"])
    seeds = sorted(sightings["hand"], key=lambda s: (not masks.reaches_edge(s[1]), -crowd[s[0]]))
    # One to spare, for a hand that looks so different later that it counts as two.
    most = max(crowd.values()) + 1
    hands = consensus.believed_hands(consensus.candidates(seeds, frames, footage.session), most)
    nothing = np.zeros(footage.frames.shape[:2], bool)
    covered = {t: np.any([nothing, *(hand.found[t] for hand in hands)], axis=0) for t in frames}

    objects = consensus.without_hands(sightings["object"], covered)
    things = consensus.candidates(objects, frames, footage.session)
    chosen = [_hand(n, hand.seen, forearms) for n, hand in enumerate(hands, start=1)]
    if things:
        seen = consensus.handled_object(things, covered).seen
        chosen.append(_object(seen, len(sightings["object"])))
    return chosen


def _masks_on(
    footage: "Footage", targets: Sequence[Target], t: int, *, forearms: bool
) -> dict[int, tuple[np.ndarray, bool]]:
    """By target, the mask of its box on frame `t`, and whether an arm was added to it."""
    boxed = {i: footage.mask(t, each.boxes[t]) for i, each in enumerate(targets) if t in each.boxes}
    hands, things = ([m for i, m in boxed.items() if targets[i].kind == kind] for kind in KINDS)
    segment, result = partial(footage.guesses, t), {}
    for index, mask in boxed.items():
        target, arm = targets[index], None
        if forearms and target.kind == "hand":
            arm = with_forearm(segment, target.boxes[t], mask, hands, things)
        result[index] = (mask, False) if arm is None else (arm, True)
    return result


def _thinned(frames: Sequence[int]) -> Sequence[int]:
    return frames[:: -(-len(frames) // MAX_COMPARED_FRAMES)]


def _hand(number: int, seen: Mapping[int, np.ndarray], forearms: bool) -> Target:
    # A prompt without the arm would tell SAM 2 to leave it out on the frames around.
    whole = {t: mask for t, mask in seen.items() if not forearms or masks.reaches_edge(mask)}
    return Target(
        kind="hand",
        name=f"hand {number}",
        masks={t: mask.copy for t, mask in (whole or seen).items()},
        detected=True,
        doubts=() if whole else (f"no forearm was found for hand {number}",),
    )


def _object(seen: Mapping[int, np.ndarray], boxes: int) -> Target:
    doubt = f"the object is in only {len(seen)} of the detector's {boxes} boxes"
    return Target(
        kind="object",
        name="object",
        masks={t: mask.copy for t, mask in seen.items()},
        detected=True,
        doubts=() if 2 * len(seen) > boxes else (doubt,),
    )
