"""The verbs. Each moves the hand and changes the object, so either alone tells it."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Pose:
    """Where hand and object are at one moment. Lengths are fractions of the frame."""

    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0
    spread: float = 0.0
    """From -1 to 1: the fingers open and the object widens."""


TRAVEL = 0.2

# Each maps time, from -1 to 1, to a pose. The first six are three pairs that show the same
# frames in opposite orders.
ACTIONS: dict[str, Callable[[float], Pose]] = {
    "lift": lambda t: Pose(y=-TRAVEL * t),
    "lower": lambda t: Pose(y=TRAVEL * t),
    "push": lambda t: Pose(x=-TRAVEL * t),
    "pull": lambda t: Pose(x=TRAVEL * t),
    "stretch": lambda t: Pose(spread=t),
    "squeeze": lambda t: Pose(spread=-t),
    "turn": lambda t: Pose(angle=1.1 * t),
    "shake": lambda t: Pose(x=0.6 * TRAVEL * math.sin(2 * math.pi * t)),
}
VERBS = tuple(ACTIONS)
