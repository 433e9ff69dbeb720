"""What every source of training clips offers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from torch import Tensor

from hoi_data.errors import InputError
from hoi_data.resize import RESIZE_MODES
from hoi_data.video import check_decoder

LABELS = pa.schema(
    {
        "text": pa.string(),
        "verbs": pa.list_(pa.int32()),
        "nouns": pa.list_(pa.int32()),
        "group": pa.int64(),
    }
)
NEGATIVE_DRAWS = 8


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a clip becomes a sample."""

    frames: int = 4
    size: int = 224
    resize: str = "squash"
    hands: int = 2
    objects: int = 2
    max_cue_gap: int = 4
    """A sampled frame takes the boxes of the nearest cue entry within this many frames."""
    decoder: str = "pyav"

    def __post_init__(self) -> None:
        check_decoder(self.decoder)
        if self.resize not in RESIZE_MODES:
            raise InputError(f"Unknown resize {self.resize!r}. Use {', '.join(RESIZE_MODES)}.")
        if min(self.frames, self.size, self.hands, self.objects) < 1 or self.max_cue_gap < 0:
            raise InputError("Frames, size and box counts must be from 1, and the cue gap from 0.")


class Sample(NamedTuple):
    frames: Tensor
    """uint8 [T, S, S, 3]."""
    hand_boxes: Tensor
    """float32 [T, hands, 4] corners, as fractions of the resized frame; zeros if absent."""
    object_boxes: Tensor


class Labels(NamedTuple):
    text: str
    verbs: list[int]
    nouns: list[int]


class Groups:
    """Clip indices sorted by a key, to find those that share it."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys, self._order = keys, keys.argsort(kind="stable")
        self._sorted = keys[self._order]

    def containing(self, index: int) -> np.ndarray:
        key = self._keys[index]
        return self._order[self._sorted.searchsorted(key) : self._sorted.searchsorted(key, "right")]

    def all(self) -> list[np.ndarray]:
        return np.split(self._order, np.flatnonzero(np.diff(self._sorted)) + 1)


class TrainingSet(ABC):
    """Labels live in Arrow and NumPy buffers, which forked workers share instead of copying."""

    synthetic = False
    malformed = 0
    """How many lines of the source were left out on reading it."""

    def __init__(self, table: pa.Table, verbs: Sequence[str], nouns: Sequence[str]) -> None:
        """`table` has the columns of `LABELS`, whose ids index the two dictionaries."""
        self.table, self.verbs, self.nouns = table, list(verbs), list(nouns)
        self._columns = [table[name] for name in Labels._fields]
        self._groups = Groups(table["group"].to_numpy())

    def __len__(self) -> int:
        return self.table.num_rows

    @abstractmethod
    def load(self, index: int, sampling: Sampling) -> Sample:
        """Raises `InputError` for a bad clip."""

    @abstractmethod
    def name(self, index: int) -> str:
        """How a message refers to a clip."""

    def check_sampling(self, sampling: Sampling) -> None:  # noqa: B027
        """Raise if no clip at all could be loaded this way."""

    def has_boxes(self, index: int, sampling: Sampling) -> bool:
        """Whether any sampled frame of a clip has a box. Subclasses tell without decoding."""
        return any(boxes.any() for boxes in self.load(index, sampling)[1:])

    def labels(self, index: int) -> Labels:
        return Labels(*(column[index].as_py() for column in self._columns))

    def commonest_texts(self, count: int) -> tuple[str, ...]:
        """Up to `count` distinct texts. Of equally common ones, the earlier comes first."""
        texts = self.table["text"].value_counts().sort("descending", by="counts").field("values")
        return tuple(filter(None, texts[: count + 1].to_pylist()))[:count]

    def hard_negative(self, index: int, rng: np.random.Generator) -> int | None:
        """A clip drawn evenly from those in the same group with another text, if there is one."""
        texts, members = self._columns[0], self._groups.containing(index)
        for draws in (rng.choice(members, NEGATIVE_DRAWS), rng.permutation(members)):
            for other in draws.tolist():
                if texts[other] != texts[index]:
                    return int(other)
        return None

    def digest(self) -> str:
        """Tells one dataset from another, by its size, its dictionaries and some of its labels."""
        some = [self.labels(i) for i in range(0, len(self), len(self) // 1000 + 1)]
        return hashlib.sha256(repr((len(self), self.verbs, self.nouns, some)).encode()).hexdigest()
