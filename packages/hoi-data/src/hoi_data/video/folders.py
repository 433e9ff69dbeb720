"""Videos kept as folders: of frames, or of numbered chunks."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from hoi_data.errors import InputError
from hoi_data.images import read_image
from hoi_data.video.base import Video
from hoi_data.video.pyav import VideoFile

CHUNK_SLACK_FRAMES = 2
"""Cutting can leave a chunk a frame or two short. Its last frame stays on show meanwhile."""


class FrameFolder(Video):
    """Images in natural order, so that `2.jpg` comes before `10.jpg`."""

    def __init__(self, path: Path, names: Sequence[str], fps: float | None) -> None:
        self.path, self.fps = path, fps
        self._names = sorted(names, key=_natural_order)

    @property
    def frame_count(self) -> int:
        return len(self._names)

    def _decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        self.check(indices)
        return (read_image(self.path / self._names[index]) for index in indices)


class ChunkFolder(Video):
    """One video cut into files named by ordinal (0, 1, 2) or by start second (0, 300, 600)."""

    fps: float

    def __init__(
        self, path: Path, names: Sequence[str], open_file: Callable[[Path], VideoFile]
    ) -> None:
        self.path, self._open = path, open_file
        self._files = sorted((path / name for name in names), key=lambda file: int(file.stem))
        numbers = [int(file.stem) for file in self._files]
        first = open_file(self._files[0])
        self.fps = first.fps
        seconds = round(first.frame_count / first.fps)
        by_second = all(number > seconds / 2 for number in numbers if number)
        self._starts = [round(n * (1 if by_second else seconds) * self.fps) for n in numbers]

    @cached_property
    def frame_count(self) -> int:
        return self._starts[-1] + self._open(self._files[-1]).frame_count

    def check(self, indices: Sequence[int]) -> None:
        list(self._locate(indices))

    def _decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for video, local in self._locate(indices):
            repeats = Counter(local)
            for frame, count in zip(video.frames(list(repeats)), repeats.values(), strict=True):
                yield from [frame] * count

    def _locate(self, indices: Sequence[int]) -> Iterator[tuple[VideoFile, list[int]]]:
        """Each chunk that is needed, with the frames to take from it."""
        for chunk, group in groupby(indices, lambda index: bisect_right(self._starts, index) - 1):
            wanted = list(group)
            video = self._open(self._files[chunk])
            if chunk == len(self._files) - 1:
                super().check(wanted)
            local = [index - self._starts[chunk] for index in wanted]
            if chunk < 0 or local[-1] >= video.frame_count + CHUNK_SLACK_FRAMES:
                raise InputError(
                    f"{self.path}: no chunk holds second {wanted[-1] / self.fps:.1f}. "
                    "Cut the video again."
                )
            yield video, [min(index, video.frame_count - 1) for index in local]


def _natural_order(name: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]
