"""SAM 2's features of a clip's frames, kept so that no frame is encoded twice."""

from collections.abc import Container
from pathlib import Path

import torch
from torch import Tensor

from dehoi_build.spool import Spool

MAX_KEPT_BYTES = 1 << 30
"""Past this much disk, a frame is encoded again when it is next needed."""

Encoding = dict[str, list[Tensor]]
"""`vision_feats` and `vision_pos_embeds`, each a [H * W, 1, C] tensor a level."""


class Features:
    """Stands in for a session's cache: the last frame in memory, and those to `keep` on disk."""

    def __init__(self, folder: Path | None) -> None:
        self.keep: Container[int] = ()
        self._folder, self._bytes = folder, 0
        self._levels: list[Spool] = []
        self._slots: dict[int, int] = {}
        self._frame = -1
        self._last: Encoding = {}

    def get_vision_features(self, t: int) -> Encoding | None:
        if t != self._frame and t in self._slots:
            positions = self._last["vision_pos_embeds"]  # The same for every frame.
            maps = [torch.from_numpy(level[self._slots[t]]) for level in self._levels]
            maps = [a.to(b) for a, b in zip(maps, self._last["vision_feats"], strict=True)]
            self._frame, self._last = t, {"vision_feats": maps, "vision_pos_embeds": positions}
        return self._last if t == self._frame else None

    def cache_vision_features(self, t: int, features: Encoding) -> None:
        self._frame, self._last = t, features
        if t in self.keep and self._bytes < MAX_KEPT_BYTES:
            maps = features["vision_feats"]
            self._levels = self._levels or [Spool(self._folder) for _ in maps]
            slot = self._slots[t] = len(self._slots)
            for level, each in zip(self._levels, maps, strict=True):
                level[slot] = stored = each.cpu().float().numpy()
                self._bytes += stored.nbytes
