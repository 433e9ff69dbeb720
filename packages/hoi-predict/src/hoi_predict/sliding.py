"""The windows through which a model looks at a long recording."""

import math

from hoi_data import Clip, InputError
from hoi_data.video import Video

Window = tuple[float, float]
"""A start and an end, in seconds."""


def windows(clip: Clip, video: Video, length: float, stride: float) -> list[Window]:
    """Windows that cover a clip. The last one moves back to stay whole."""
    if video.fps is None:
        raise InputError(f"{video.path}: a folder of frames has no rate. Give one with --fps.")
    if not (length > 0 and stride > 0):
        raise InputError("The window and the stride must be above 0 seconds.")
    video.span(clip.start, clip.end)  # Refuses times past the end.
    start, end = max(clip.start or 0.0, video.start), min(clip.end or math.inf, video.end)
    length, stride = min(length, end - start), max(stride, 1 / video.fps)
    # Rounded, so that a float's last digit does not add a window.
    steps = math.ceil(round((end - start - length) / stride, 6))
    starts = [start + stride * step for step in range(steps)] + [max(end - length, start)]
    return [(first, first + length) for first in starts]
