"""What an inpainter is given, and what it must do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dehoi_build.spool import Spool


@dataclass(frozen=True)
class Flows:
    """T - 1 float32 fields of x and y in pixels, laid out as their inpainter likes."""

    forward: Spool
    """Item t leads from frame t to frame t + 1."""
    backward: Spool
    """Item t leads from frame t + 1 to frame t."""


@dataclass(frozen=True, kw_only=True)
class Removal:
    """A bool [H, W] mask a frame, in each field."""

    holes: Spool
    """What to replace."""
    foreground: Spool
    """Hands and objects, with a margin. It includes the holes."""
    behind: Spool | None = None
    """The visible part of a thing that stays, and may continue under the holes."""


class Inpainter(Protocol):
    def flows(self, frames: Spool) -> Flows:
        """The motion in uint8 [H, W, 3] frames. It serves every removal from them."""

    def fill(
        self, frames: Spool, flows: Flows, removal: Removal, wanted: Sequence[int]
    ) -> Iterator[np.ndarray]:
        """The `wanted` frames, ascending, with their holes filled and nothing else changed."""
