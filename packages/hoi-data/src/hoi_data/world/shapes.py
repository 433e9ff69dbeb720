"""Outlines of the nouns and of the hand, as polygons [n, 2] around the object's centre."""

import numpy as np

Colour = tuple[int, int, int]


def _ring(radii: list[float], turn: float = 0.0) -> np.ndarray:
    angles = turn + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.stack([np.sin(angles), -np.cos(angles)], axis=1) * np.array(radii)[:, None]


def _mirrored(*right_half: tuple[float, float]) -> np.ndarray:
    return np.array([*right_half, *((-x, y) for x, y in reversed(right_half))])


OBJECTS: dict[str, tuple[np.ndarray, Colour]] = {
    "ball": (_ring([1.0] * 20), (225, 30, 45)),
    "box": (_ring([1.25] * 4, np.pi / 4), (35, 80, 235)),
    "cone": (_mirrored((0.15, -1.05), (1.1, 0.9)), (30, 200, 60)),
    "star": (_ring([1.25, 0.7] * 5), (245, 235, 25)),
    "gem": (_ring([1.2] * 4), (30, 220, 230)),
    "cup": (_mirrored((1.05, -0.9), (0.6, 0.95)), (235, 45, 220)),
    "bottle": (_mirrored((0.3, -1.2), (0.3, -0.6), (0.85, -0.3), (0.85, 1.1)), (135, 45, 225)),
    "nut": (_ring([1.1] * 6), (235, 240, 250)),
}
NOUNS = tuple(OBJECTS)
MARK = _mirrored((0.14, -1.3), (0.14, 0.0))
"""A dark stripe on every object, so that even a ball can be seen to turn."""
SKIN_TONES: tuple[Colour, ...] = ((245, 185, 145), (230, 160, 110), (205, 130, 80), (180, 110, 65))


def hand_outline(spread: float) -> list[np.ndarray]:
    """A palm, a wrist and five fingers that reach up to the object from below."""
    palm = np.array([0.0, 1.65])
    wrist = _mirrored((0.5, 0.0), (0.55, 1.2))
    parts = [palm + _ring([0.8] * 14), palm + wrist]
    finger = _mirrored((0.13, -1.3 - 0.3 * spread), (0.2, -0.3))
    for place in (-1.0, -0.5, 0.0, 0.5, 1.0):
        parts.append(palm + rotated(finger, place * (0.85 + 0.6 * spread)))
    return parts


def rotated(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])
