"""Video files through PyAV, the default decoder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hoi_data.video.base import Video
from hoi_data.video.timeline import damaged, open_stream, read_timeline

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video.stream import VideoStream


class VideoFile(Video):
    fps: float

    def __init__(self, path: Path) -> None:
        self.path = path
        self.timeline = read_timeline(path)
        self.fps = self.timeline.fps

    @property
    def frame_count(self) -> int:
        return len(self.timeline.stamps)

    def _shown_at(self, tick: int) -> int:
        stamps = self.timeline.stamps
        step = (stamps[-1] - stamps[0]) / max(len(stamps) - 1, 1)
        return int(np.searchsorted(stamps, stamps[0] + (tick + 0.5) * step, side="right")) - 1

    def _decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        self.check(indices)
        done = 0
        for frame in self._decode_by_seeking(indices):
            done += 1
            yield frame
        # Some containers land past the frame asked for. Counting frames always works.
        if done < len(indices):
            yield from self._decode_in_order(indices[done:])

    def _decode_in_order(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """The plain reference: decode from the first frame, and count."""
        wanted = set(indices)
        with open_stream(self.path) as (container, stream):
            for index, frame in enumerate(container.decode(stream)):
                if index in wanted:
                    yield self._upright(frame, index)
                if index == indices[-1]:
                    return
        raise damaged(self.path, f"frame {indices[-1]} cannot be decoded")

    def _decode_by_seeking(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """Jump to the keyframe before each frame. Stops early if a jump misses."""
        timeline = self.timeline
        if not len(timeline.keyframes):
            return
        wanted = set(timeline.stamps[list(indices)].tolist())
        with open_stream(self.path) as (container, stream):
            frames, position = _frames(container, stream, wanted), 0
            for index in indices:
                earlier = timeline.keyframes[timeline.keyframes <= index]
                if len(earlier) and earlier[-1] > position:
                    container.seek(int(timeline.stamps[earlier[-1]]), stream=stream)
                    frames = _frames(container, stream, wanted)
                stamp = timeline.stamps[index]
                frame = next((f for f in frames if f.pts is None or f.pts >= stamp), None)
                if frame is None or frame.pts != stamp:
                    return
                position = index + 1
                yield self._upright(frame, index)

    def _upright(self, frame: VideoFrame, index: int) -> np.ndarray:
        if frame.is_corrupt:
            raise damaged(self.path, f"frame {index} is corrupt")
        # Conversion threads outlive the container and would deadlock forked workers.
        pixels = frame.to_ndarray(format="rgb24", threads=1)
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def _frames(
    container: InputContainer, stream: VideoStream, wanted: set[int]
) -> Iterator[VideoFrame]:
    """Decode onwards, leaving out H.264 frames that are unwanted and that no other depends on."""
    context = stream.codec_context
    can_skip = context.name == "h264"
    for packet in container.demux(stream):
        if can_skip:
            context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        yield from context.decode(packet)
