"""Videos whose frames show their own numbers, so that a test can tell which it was given."""

from fractions import Fraction

import av
import numpy as np

BITS = 16


def numbered(number, height=32, width=64):
    """The number in binary, as black and white columns."""
    bits = (number >> np.arange(BITS)) & 1
    columns = (255 * bits[np.arange(width) * BITS // width]).astype(np.uint8)
    return np.broadcast_to(columns[None, :, None], (height, width, 3)).copy()


def numbers(frames):
    frames = np.asarray(frames)
    middles = ((np.arange(BITS) + 0.5) * frames.shape[2] / BITS).astype(int)
    bits = frames[:, frames.shape[1] // 2, middles, 1] > 127
    return (bits @ (1 << np.arange(BITS))).tolist()


def write_numbered(path, frames, *, codec="libx264", fps=30, stamps=None, rotation=0, **settings):
    """`stamps` are milliseconds, for a variable rate. `settings` go to the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = {"pix_fmt": "yuv420p", "width": 64, "height": 32, "gop_size": 12} | settings
    quiet = {"x265-params": "log-level=none:pools=none"} if codec == "libx265" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, Fraction(fps), quiet)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        stream.codec_context.thread_count = 1
        if stamps is not None:
            stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for position, number in enumerate(frames):
            size = (stream.height, stream.width)[:: -1 if rotation % 180 else 1]
            pixels = np.ascontiguousarray(np.rot90(numbered(number, *size), -rotation // 90))
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = frame.reformat(format=stream.pix_fmt, threads=1)
            if stamps is not None:
                frame.pts, frame.time_base = stamps[position], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def stream_copy(source, path, first_shown):
    """Cut without re-encoding, as `ffmpeg -ss T -c copy` does: the lead-in is kept, but hidden."""
    with av.open(str(source)) as original, av.open(str(path), "w") as cut:
        video = original.streams.video[0]
        stream = cut.add_stream_from_template(video)
        shift = round(first_shown / video.average_rate / video.time_base)
        original.seek(shift, stream=video)
        for packet in original.demux(video):
            if packet.size:
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                cut.mux(packet)
    return path
