"""A model slid along a recording: labelled segments of time, and boxes window by window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from hoi_data import Clip, InputError
from hoi_data.cues import Box, Cue, Cues
from hoi_data.progress import track
from hoi_data.video import Video
from hoi_hda.boxes import is_present
from hoi_model.model import HOIModel
from hoi_model.prediction import detect


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    score: float
    """The mean cosine of its windows."""


@dataclass(frozen=True)
class Timeline:
    windows: list[tuple[float, float]]
    scores: Tensor
    """[windows, texts] cosines."""

    @property
    def centres(self) -> np.ndarray:
        return np.mean(self.windows, axis=1)

    def segments(self, texts: Sequence[str]) -> list[Segment]:
        """Runs of windows with the same best text. A moment belongs to the nearest window."""
        middles = (self.centres[1:] + self.centres[:-1]) / 2
        edges = [self.windows[0][0], *middles.tolist(), self.windows[-1][1]]
        segments, first = [], 0
        for text, run in groupby(self.scores.argmax(dim=1).tolist()):
            stop = first + len(list(run))
            score = float(self.scores[first:stop, text].mean())
            segments.append(Segment(edges[first], edges[stop], texts[text], score))
            first = stop
        return segments


def windows(clip: Clip, video: Video, length: float, stride: float) -> list[tuple[float, float]]:
    """Start and end times that cover a clip. The last window moves back to stay whole."""
    if video.fps is None:
        raise InputError(f"{video.path}: a folder of frames has no rate. Give one with --fps.")
    if not (length > 0 and stride > 0):
        raise InputError("The window and the stride must be above 0 seconds.")
    video.span(clip.start, clip.end)  # Refuses times past the end.
    start, end = max(clip.start or 0.0, video.start), min(clip.end or math.inf, video.end)
    length, stride = min(length, end - start), max(stride, 1 / video.fps)
    count = math.ceil(round((end - start - length) / stride, 6))
    starts = [start + stride * i for i in range(count)] + [max(end - length, start)]
    return [(first, first + length) for first in starts]


def score_windows(
    model: HOIModel,
    video: Video,
    spans: list[tuple[float, float]],
    texts: Tensor,
    frames: int,
) -> Timeline:
    """`texts` is [texts, E], from `embed_texts`."""
    clips = (video.read(video.sample(frames, *span)) for span in track(spans, "Sliding"))
    embedded = torch.cat([model.embed_videos([clip]) for clip in clips])
    return Timeline(spans, (embedded @ texts.T).cpu())


def detect_windows(
    model: HOIModel,
    video: Video,
    spans: Sequence[tuple[float | None, float | None]],
    frames: int,
    noun: str | None = None,
) -> Cues:
    """An entry for each frame that the model saw, in pixels of the upright video."""
    scale, cues = torch.tensor(video.size * 2), {}

    def listed(boxes: Tensor) -> tuple[Box, ...]:
        pixels = (boxes * scale).double().round(decimals=1)
        return tuple(map(tuple, pixels[is_present(pixels)].tolist()))

    for span in track(spans, "Finding boxes"):
        indices = video.sample(frames, *span)
        found = detect(model, video.read(indices), noun)
        for frame, hands, objects in zip(indices, *found, strict=True):
            cues[frame] = Cue(frame=frame, hands=listed(hands), objects=listed(objects))
    return Cues(size=video.size, frames=tuple(cues[frame] for frame in sorted(cues)))
