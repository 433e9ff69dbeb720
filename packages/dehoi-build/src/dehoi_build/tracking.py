"""Masks on every frame of a clip, from prompts on a few of them."""

from bisect import bisect
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from dehoi_build import masks
from dehoi_build.prompts import Target
from dehoi_build.spool import Spool

if TYPE_CHECKING:
    from dehoi_build.sam2 import Sam2

PROMPTS_IN_VIEW = 4
"""A frame attends to this many prompts around it. All of them would cost time and memory."""


class Tracker:
    """Loads SAM 2 once, and only if some frame lacks a mask."""

    def __init__(self, source: str, device: torch.device) -> None:
        self.source, self.device = source, device

    @cached_property
    def sam2(self) -> "Sam2":
        from dehoi_build.sam2 import Sam2  # Importing transformers takes seconds.

        return Sam2(self.source, self.device)

    def track(self, frames: Spool, targets: Sequence[Target]) -> list[Spool]:
        """A bool [H, W] mask a frame for each target, from uint8 [H, W, 3] frames."""
        tracks = [_Track(target, frames) for target in targets]
        if unfinished := [track for track in tracks if track.missing or track.target.boxes]:
            self._follow(frames, unfinished)
        return [track.masks for track in tracks]

    @torch.inference_mode()
    def _follow(self, frames: Spool, tracks: list["_Track"]) -> None:
        # Frames outside and targets inside, so that a pass encodes each frame once for them all.
        pairs = list(zip(tracks, self.sam2.sessions(frames, len(tracks)), strict=True))
        for t in range(len(frames)):
            for track, session in pairs:
                if t in track.target.boxes:
                    track.masks[t] = session.prompt_box(t, track.target.boxes[t])
                elif t in track.consulted:
                    session.prompt_mask(t, track.masks[t])
        for reverse in (False, True):
            for t in sorted(range(len(frames)), reverse=reverse):
                for track, session in pairs:
                    if t in track.missing and (t < track.prompted[0]) == reverse:
                        track.masks[t] = session.track(t, track.in_view(t), reverse=reverse)


class _Track:
    """A target's masks so far, and the frames that are left to track."""

    def __init__(self, target: Target, frames: Spool) -> None:
        self.target = target
        self.masks = Spool(frames.folder)
        self.masks[len(frames) - 1] = np.zeros(frames.shape[:2], bool)
        for t, draw in target.masks.items():
            self.masks[t] = masks.resize(draw(), frames.shape)
        # An empty mask settles its frame, but shows SAM 2 nothing to look for.
        self.prompted = sorted({*target.boxes, *(t for t in target.masks if self.masks[t].any())})
        settled = {*target.masks, *target.boxes, *target.covered}
        self.missing = set(range(len(frames))) - settled if self.prompted else set()
        self.consulted = {prompt for t in self.missing for prompt in self.in_view(t)}

    def in_view(self, t: int) -> list[int]:
        """The prompts around frame `t`: as many before as after, where there are enough."""
        first = bisect(self.prompted, t) - PROMPTS_IN_VIEW // 2
        first = max(0, min(first, len(self.prompted) - PROMPTS_IN_VIEW))
        return self.prompted[first : first + PROMPTS_IN_VIEW]
