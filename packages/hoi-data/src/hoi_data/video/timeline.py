"""When each frame of a video file is shown, found without decoding it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hoi_data.errors import InputError
from hoi_data.images import check_frame_size

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream


@dataclass(frozen=True)
class Timeline:
    stamps: np.ndarray
    """Each frame's timestamp in ticks of the stream's time base, ascending."""
    keyframes: np.ndarray
    """The frames that decoding can start from; empty if the file cannot be searched by time."""
    fps: float
    codec: str
    trimmed: bool = False
    """Whether the file holds frames that are decoded but not shown, as after a stream copy."""


@contextmanager
def open_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """A file's video stream. FFmpeg's errors inside the block become an `InputError`."""
    import av  # Not before: a node that trains on prepared data needs no decoder.

    try:
        # An absolute path cannot be mistaken for a protocol, whatever colons it has.
        with av.open(str(path.absolute()), metadata_errors="replace") as container:
            if not container.streams.video:
                raise InputError(f"{path}: has no video stream. Give a video file.")
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise InputError(f"{path}: its codec is unknown. Encode it again as H.264.")
            # Decoder threads would deadlock a data loader's forked workers.
            stream.codec_context.thread_count = 1
            yield container, stream
    except av.FFmpegError as error:
        raise damaged(path, error.strerror or "unreadable") from None


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: is truncated, damaged or not a video ({reason}). Copy it again.")


def read_timeline(path: Path) -> Timeline:
    status = path.stat()
    return _cached_timeline(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=256)
def _cached_timeline(path: Path, size: int, _modified: int) -> Timeline:
    with open_stream(path) as (container, stream):
        check_frame_size(stream.codec_context.width, stream.codec_context.height, path)
        return from_index(stream, path, size) or from_packets(container, stream, path)


def from_index(stream: VideoStream, path: Path, size: int) -> Timeline | None:
    """The timeline of an MP4 file at a constant rate, from its header alone; otherwise None."""
    entries = stream.index_entries
    if "mp4" not in stream.container.format.name or not 2 < len(entries) == stream.frames:
        return None
    if entries[len(entries) - 1].pos + entries[len(entries) - 1].size > size:
        raise damaged(path, "it ends before its last frame")
    index = np.array([(e.timestamp, e.is_keyframe, e.is_discard) for e in entries])
    steps = np.diff(index[:, 0])
    if index[:, 2].any() or steps.min() != steps.max() or stream.start_time is None:
        return None
    if stream.duration != len(index) * steps[0]:  # A cut through reordered frames leaves gaps.
        return None
    stamps = stream.start_time + steps[0] * np.arange(len(index))
    return Timeline(
        stamps, np.flatnonzero(index[:, 1]), _rate(stream, stamps), stream.codec_context.name
    )


def from_packets(container: InputContainer, stream: VideoStream, path: Path) -> Timeline:
    """The timeline of any file, from one pass over its packets."""
    packets = [
        (packet.pts, packet.is_keyframe, packet.is_discard, packet.duration or 0)
        for packet in container.demux(stream)
        if packet.size
    ]
    shown = [packet for packet in packets if not packet[2]]
    if not shown:
        raise damaged(path, "it has no frames")
    codec = stream.codec_context.name
    if container.format.name == "avi" or any(stamp is None for stamp, *_ in shown):
        # These store no presentation times, so frames are counted from the start.
        if len(packets) < 0.9 * stream.frames:
            raise damaged(path, f"{len(packets)} of its {stream.frames} frames are there")
        fps = float(stream.average_rate or stream.guessed_rate or 1)
        return Timeline(np.arange(len(shown)), np.empty(0, int), fps, codec)
    stamps = np.unique([stamp for stamp, *_ in shown])
    _check_complete(container, stream, int(stamps[-1]) + max(p[3] for p in shown), path)
    keyframes = np.searchsorted(stamps, np.array([stamp for stamp, key, *_ in shown if key]))
    return Timeline(
        stamps,
        np.unique(keyframes) if codec != "gif" else np.empty(0, int),
        _rate(stream, stamps),
        codec,
        trimmed=len(shown) < len(packets),
    )


def _check_complete(container: InputContainer, stream: VideoStream, end: int, path: Path) -> None:
    """A truncated file often reads without an error, but stops short of what its header says."""
    tick = stream.time_base or 0
    if stream.duration:
        promised = float(stream.duration * tick)
    elif len(container.streams) == 1 and container.duration:
        promised = container.duration / 1e6
    elif "DURATION" in stream.metadata:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        promised = 3600 * hours + 60 * minutes + seconds
    else:
        return
    if (found := float(end * tick)) < promised - 0.5:
        raise damaged(path, f"it stops at {found:.1f} of {promised:.1f} s")


def _rate(stream: VideoStream, stamps: np.ndarray) -> float:
    nominal = stream.guessed_rate or stream.average_rate or Fraction(1)
    if len(stamps) == 1 or not stream.time_base:
        return float(nominal)
    measured = (len(stamps) - 1) / (int(stamps[-1] - stamps[0]) * stream.time_base)
    # Coarse timestamps blur a constant rate, so keep the stated one if it fits the whole file.
    return float(nominal if abs(measured / nominal - 1) * len(stamps) < 0.25 else measured)
