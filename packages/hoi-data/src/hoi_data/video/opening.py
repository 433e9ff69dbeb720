"""From a path to the right kind of `Video`."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from torch import Tensor

from hoi_data.errors import InputError
from hoi_data.files import StrPath
from hoi_data.images import IMAGE_SUFFIXES
from hoi_data.video.base import Video
from hoi_data.video.decord import DecordFile
from hoi_data.video.folders import ChunkFolder, FrameFolder
from hoi_data.video.pyav import VideoFile

DECODERS = {"pyav": VideoFile, "decord": DecordFile}


def check_decoder(decoder: str) -> None:
    if decoder not in DECODERS:
        raise InputError(f"Unknown decoder {decoder!r}. Choose from {', '.join(DECODERS)}.")
    if decoder == "decord" and not find_spec("decord"):
        raise InputError("decord is not installed. Install the extra hoi-data[decord].")


def open_video(path: StrPath, *, fps: float | None = None, decoder: str = "pyav") -> Video:
    """Open a video file, an image, a folder of frames (at `fps`) or a folder of chunks."""
    check_decoder(decoder)
    path = Path(path)
    try:
        if path.is_dir():
            return _open_folder(path, fps, decoder)
        if not path.is_file():
            raise InputError(f"{path}: no such video. Check the path.")
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return FrameFolder(path.parent, [path.name], fps)
        return DECODERS[decoder](path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_frames(
    video: StrPath,
    *,
    count: int,
    start: float | None = None,
    end: float | None = None,
    decoder: str = "pyav",
) -> Tensor:
    """The middle frames of `count` equal segments, upright: uint8 [count, H, W, 3].

    `start` and `end` are in seconds. A clip with fewer than `count` frames repeats some in order.
    """
    opened = open_video(video, decoder=decoder)
    return opened.read(opened.sample(count, start, end))


def _open_folder(path: Path, fps: float | None, decoder: str) -> Video:
    with os.scandir(path) as entries:
        names = [entry.name for entry in entries if not entry.name.startswith(".")]
    if chunks := [name for name in names if re.fullmatch(r"\d+\.mp4", name, re.IGNORECASE)]:
        return ChunkFolder(path, chunks, DECODERS[decoder])
    if images := [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]:
        return FrameFolder(path, images, fps)
    raise InputError(f"{path}: holds no frames or numbered chunks. Name the folder that does.")
