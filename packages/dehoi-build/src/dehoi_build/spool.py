"""Per-frame arrays kept on disk, so that memory does not grow with a clip's length."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np


class Spool:
    """A list of arrays of one shape and type, in a nameless file that dies with the process.

    It is read and written, not mapped: mapped pages would count as the process's memory.
    """

    def __init__(self, folder: Path | None, arrays: Iterable[np.ndarray] = ()) -> None:
        self.folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._length = 0
        self._model = np.empty(0)
        for index, array in enumerate(arrays):
            self[index] = array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one item."""
        return self._model.shape

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(self._length))

    def __setitem__(self, index: int, array: np.ndarray) -> None:
        """Items may be set in any order. Those passed over read as zeros."""
        if not self._length:
            self._model = np.empty(array.shape, array.dtype)
        if (array.shape, array.dtype) != (self.shape, self._model.dtype):
            raise ValueError(f"{array.dtype} {array.shape} does not match the other items.")
        self._file.seek(index * array.nbytes)
        self._file.write(np.ascontiguousarray(array).data)
        self._length = max(self._length, index + 1)

    def __getitem__(self, index: int) -> np.ndarray:
        array = np.empty_like(self._model)
        self._file.seek(range(self._length)[index] * array.nbytes)
        self._file.readinto(array.data)
        return array

    def stack(self, indices: Iterable[int]) -> np.ndarray:
        return np.stack([self[index] for index in indices])
