"""Scores over time, and the labelled segments that they make."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from hoi_predict.sliding import Window


@dataclass(frozen=True)
class Segment:
    """From `start` to `end`, in seconds, `text` fits best."""

    start: float
    end: float
    text: str
    score: float
    """The mean score of its windows."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Timeline:
    """How well each text fits each window of a recording."""

    windows: list[Window]
    texts: list[str]
    scores: np.ndarray
    """float32 [windows, texts]."""

    @property
    def centres(self) -> list[float]:
        """The middle of each window, in seconds."""
        return [(start + end) / 2 for start, end in self.windows]

    @cached_property
    def segments(self) -> list[Segment]:
        """Runs of windows with the same best text. A moment belongs to the nearest window."""
        borders = [(before + after) / 2 for before, after in pairwise(self.centres)]
        edges = [self.windows[0][0], *borders, self.windows[-1][1]]
        segments, first = [], 0
        for best, run in groupby(self.scores.argmax(axis=1)):
            stop = first + len(list(run))
            score = float(self.scores[first:stop, best].mean())
            segments.append(Segment(edges[first], edges[stop], self.texts[best], score))
            first = stop
        return segments
