"""Reading and writing video: files, folders of frames, and folders of chunks."""

from hoi_data.video.base import Video, segment_middles
from hoi_data.video.opening import DECODERS, check_decoder, open_video, read_frames
from hoi_data.video.timeline import READING_VERSION
from hoi_data.video.writing import write_video

__all__ = [
    "DECODERS",
    "READING_VERSION",
    "Video",
    "check_decoder",
    "open_video",
    "read_frames",
    "segment_middles",
    "write_video",
]
