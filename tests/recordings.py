"""Numbered videos as recorders and cutting tools leave them, and a plain decode to compare with."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

from numbered import numbered

CONTAINERS = {
    "libx264": ["mp4", "mov", "mkv", "ts", "avi", "flv", "mpg", "h264"],
    "libx265": ["mp4", "mkv", "ts", "hevc"],
    "mpeg2video": ["mpg", "ts", "mkv", "mov", "avi", "m2v"],
    "mpeg4": ["avi", "mp4", "mkv", "ts"],
    "libvpx-vp9": ["webm", "mp4"],
    "libvpx": ["webm"],
    "mjpeg": ["avi", "mov", "mkv"],
    "wmv2": ["wmv"],
}
RAW = ("h264", "hevc", "m2v")
TAGGED = ("mp4", "mov", "mkv", "webm")
"""The containers that hold a display matrix."""
ORIENTATIONS = [(degrees, mirror) for degrees in (0, 90, 180, 270) for mirror in (False, True)]
GOP = 12


@dataclass(frozen=True)
class Recording:
    codec: str = "libx264"
    container: str = "mp4"
    frames: tuple = tuple(range(60))
    """The frames' numbers. Number n is stamped `n / fps + delay` seconds."""
    fps: Fraction = Fraction(30)
    b_frames: int = 2
    open_gop: bool = False
    packets: tuple = (0, None)
    """The first packet that is kept, and the stop."""
    delay: int = 0
    """In frames. What comes before 0 is hidden by an edit list, or else moved by the muxer."""
    sound: tuple = ()
    """When a sound track starts and stops, in seconds."""
    orientation: tuple = (0, False)
    """Degrees anticlockwise, and whether the result is then mirrored."""
    size: tuple = (64, 32)

    def write(self, stem):
        path = stem.with_name(f"{stem.name}.{self.container}")
        with av.open(str(path), "w") as file:
            stream = file.add_stream(self.codec, self.fps, self._options())
            stream.width, stream.height = self.size
            stream.pix_fmt = "yuvj420p" if self.codec == "mjpeg" else "yuv420p"
            stream.codec_context.thread_count = 1
            if self.orientation != (0, False):
                stream.set_display_rotation(self.orientation[0], hflip=self.orientation[1])
            sound = self._sound(file) if self.sound else []
            packets = [p for n in self.frames for p in stream.encode(self._frame(n, stream))]
            packets = [*packets, *stream.encode()][slice(*self.packets)]
            for packet in packets:
                packet.pts, packet.dts = packet.pts + self.delay, packet.dts + self.delay
            file.mux(sorted(packets + sound, key=lambda packet: packet.dts * packet.time_base))
        return path

    def _options(self):
        common = {"g": str(GOP), "bf": str(self.b_frames)}
        gop = f"open-gop={int(self.open_gop)}:b-adapt=0:scenecut=0"
        if self.codec == "libx264":
            return common | {"preset": "veryfast", "x264-params": gop}
        if self.codec == "libx265":
            quick = "log-level=none:pools=none:frame-threads=1:ctu=16"
            return common | {"preset": "ultrafast", "x265-params": f"{gop}:{quick}"}
        if self.codec in ("mpeg2video", "mpeg4"):
            closed = {} if self.open_gop else {"flags": "+cgop"}
            return common | closed | {"qmax": "2", "sc_threshold": "1000000000"}
        if self.codec.startswith("libvpx"):
            return {"g": str(GOP), "deadline": "realtime", "cpu-used": "8", "b": "300k"}
        return {"g": str(GOP), "qmax": "2"}

    def _frame(self, number, stream):
        pixels = numbered(number, stream.height, stream.width)
        pixels[:8, :8] = (255, 0, 0)  # Tells all eight orientations apart.
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts, frame.time_base = number, 1 / self.fps
        return frame.reformat(format=stream.pix_fmt, threads=1)

    def _sound(self, file):
        codecs = {"webm": "libopus", "flv": "aac", "mp4": "aac", "mov": "aac"}
        stream = file.add_stream(codecs.get(self.container, "mp2"), 48000, layout="mono")
        start, stop = (round(48000 * seconds) for seconds in self.sound)
        silence = np.zeros((1, stop - start), np.int16)
        frame = av.AudioFrame.from_ndarray(silence, format="s16", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = 48000, start, Fraction(1, 48000)
        return [*stream.encode(frame), *stream.encode()]


def decode_plainly(path):
    """Every frame in turn, as stored, and its time from the start of the file, if it has one."""
    frames, times = [], []
    with av.open(str(path)) as file:
        file.streams.video[0].codec_context.thread_count = 1
        for packet in file.demux(video=0):
            try:
                decoded = packet.decode()
            except av.error.BlockingIOError:  # A packet that failed is still in the decoder.
                packet.stream.codec_context.flush_buffers()
                decoded = packet.decode() if packet.is_keyframe else []
            except av.FFmpegError:  # As ffmpeg does
                continue
            for frame in decoded:
                frames.append(frame.to_ndarray(format="rgb24", threads=1))
                times.append(
                    None if frame.pts is None else frame.time - (file.start_time or 0) / 1e6
                )
    return np.array(frames), times


def oriented(frames, degrees, mirror):
    turned = np.rot90(frames, degrees // 90, axes=(1, 2))
    return turned[:, :, ::-1] if mirror else turned


def copy_streams(path, *sources, all_keyframes=False):
    with av.open(str(path), "w") as copy:
        files = [av.open(str(source)) for source in sources]
        streams = [copy.add_stream_from_template(file.streams.video[0]) for file in files]
        for file, stream in zip(files, streams, strict=True):
            with file:
                for packet in (packet for packet in file.demux(video=0) if packet.size):
                    packet.stream, packet.is_keyframe = stream, packet.is_keyframe or all_keyframes
                    copy.mux(packet)
    return path
