"""Video files through decord, an optional decoder."""

from collections.abc import Iterator, Sequence

import numpy as np

from hoi_data.errors import InputError
from hoi_data.video.pyav import VideoFile
from hoi_data.video.timeline import damaged


class DecordFile(VideoFile):
    """Takes its timeline from PyAV, so both decoders choose the same frames."""

    def _decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        import decord  # After torch: the other order crashes on GPUs.

        self.check(indices)
        if self.timeline.trimmed or self.timeline.codec in ("av1", "libdav1d"):
            kind = "trimmed without re-encoding" if self.timeline.trimmed else "AV1"
            raise InputError(f"{self.path}: is {kind}, which decord misreads. Use --decoder pyav.")
        try:
            reader = decord.VideoReader(str(self.path), num_threads=1)
            for index in indices:
                yield reader[index].asnumpy()
        except (decord.DECORDError, RuntimeError, IndexError):
            raise damaged(self.path, "decord cannot decode it") from None
