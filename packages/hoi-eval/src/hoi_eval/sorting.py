"""Ranking the rows of a matrix quickly, and finding where they tie."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ranking:
    """The cells of a [rows, columns] matrix, each row from high to low, laid end to end."""

    cells: np.ndarray
    """[rows * columns]: the flat index of the cell at each place."""
    level: np.ndarray
    """bool [rows * columns + 1]: whether each place ties with the one before it."""

    def ties(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `places`, the first place that it ties with, and the one after the last."""
        first, stop = places.copy(), places + 1
        edges = np.flatnonzero(self.level[:-1] != self.level[1:])
        if len(edges):
            tied = np.flatnonzero(self.level[first] | self.level[stop])
            run = edges[::2].searchsorted(places[tied], "right") - 1
            first[tied], stop[tied] = edges[::2][run], edges[1::2][run] + 1
        return first, stop


def rank_rows(matrix: np.ndarray) -> Ranking:
    """An exact argsort of a contiguous float [rows, columns] matrix, at the cost of a plain sort.

    Floats of one sign order as their bits do. So each value's distance below the maximum becomes
    an integer, its last bits give way to the cell's index, and the integers are sorted. A row in
    which those bits decided between unequal values is sorted again in full.
    """
    width, index_bits = matrix.shape[1], (1 << matrix.size.bit_length()) - 1
    top = np.nan_to_num(np.float64(matrix.max()))
    with np.errstate(over="ignore"):
        keys = np.subtract(top, matrix, dtype=np.float64).view(np.int64).ravel()
    keys &= ~index_bits
    keys |= np.arange(matrix.size)
    keys.reshape(matrix.shape).sort(axis=1)
    cells = keys & index_bits
    keys ^= cells

    level = np.zeros(matrix.size + 1, bool)
    np.equal(keys[1:], keys[:-1], out=level[1:-1])
    level[::width] = False
    close = np.flatnonzero(level)
    unequal = close[matrix.take(cells[close]) != matrix.take(cells[close - 1])]
    for start in np.unique(unequal // width) * width:
        row = cells[start : start + width]
        row[:] = start + np.argsort(-matrix[start // width])
        level[start + 1 : start + width] = matrix.take(row[1:]) == matrix.take(row[:-1])
    return Ranking(cells, level)
