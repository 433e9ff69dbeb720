"""How well detected cues agree with drawn ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoi_data.cues import Cues

MIN_IOU = 0.5
MOST_HANDS = 8


@dataclass
class Agreement:
    """Counts over the frames that both sets of cues have an entry for."""

    frames: int = 0
    hands_found: int = 0
    hands_drawn: int = 0
    hands_right: int = 0
    objects_drawn: int = 0
    objects_right: int = 0

    def add(self, found: Cues, drawn: Cues) -> None:
        frames = sorted({cue.frame for cue in found.frames} & {cue.frame for cue in drawn.frames})
        ours, theirs = (
            c.boxes(frames, max_gap=0, hands=MOST_HANDS, objects=1) for c in (found, drawn)
        )
        for boxes in zip(*ours, *theirs, strict=True):
            self.add_frame(*(slots[slots.any(axis=1)] for slots in boxes))

    def add_frame(
        self, hands: np.ndarray, objects: np.ndarray, true_hands: np.ndarray, true: np.ndarray
    ) -> None:
        """Each is [n, 4] corners. Only the first object counts."""
        self.frames += 1
        self.hands_found += len(hands)
        self.hands_drawn += len(true_hands)
        self.hands_right += _matches(hands, true_hands)
        self.objects_drawn += len(true[:1])
        self.objects_right += _matches(objects[:1], true[:1])

    def figures(self) -> dict[str, Any]:
        """Fractions, or None where there is nothing to divide by."""
        ratios = {
            "hand_precision": (self.hands_right, self.hands_found),
            "hand_recall": (self.hands_right, self.hands_drawn),
            "hand_f1": (2 * self.hands_right, self.hands_found + self.hands_drawn),
            "object_accuracy": (self.objects_right, self.objects_drawn),
        }
        counts = {"frames": self.frames, "hands": self.hands_drawn, "objects": self.objects_drawn}
        return counts | {name: a / b if b else None for name, (a, b) in ratios.items()}


def _matches(found: np.ndarray, drawn: np.ndarray) -> int:
    """How many pairs overlap enough, taking the best first and each box once."""
    # torchvision has this, but importing it would cost a run with one's own detector seconds.
    a, b = found[:, None], drawn[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    iou, count = shared / (areas - shared).clip(1e-12), 0
    while iou.size and iou.max() >= MIN_IOU:
        row, column = np.unravel_index(iou.argmax(), iou.shape)
        iou[row], iou[:, column] = 0, 0
        count += 1
    return count
