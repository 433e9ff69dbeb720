"""Which tokens attend to which: tiles of 5 x 9 tokens, which are hot where they meet a hole."""

from dataclasses import dataclass
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from dehoi_build.inpainting.propainter.tokens import PADDING, PATCH, STRIDE

ROWS, COLUMNS = 5, 9
INSIDE = list(product(range(ROWS), range(COLUMNS)))
AROUND = [
    place
    for place in product([*range(-3, 2), *range(3, 8)], [*range(-5, 4), *range(5, 14)])
    if place not in INSIDE
]
"""The tile shifted diagonally four ways by half its size, relative to its corner."""


@dataclass(frozen=True)
class Tiles:
    """Row-major indices of a frame's N tokens. Index N stands for any token of the padding."""

    cold: Tensor
    """[cold tiles, 45]"""
    hot: Tensor
    """[hot tiles, 45]"""
    hot_keys: Tensor
    """[hot tiles, 45 + 148]: the tile and its surroundings, which wrap around the padded grid."""


def pad_to_tiles(grid: Tensor, value: int = 0) -> Tensor:
    """Extend [..., rows, columns] below and to the right."""
    return F.pad(grid, (0, -grid.shape[-1] % COLUMNS, 0, -grid.shape[-2] % ROWS), value=value)


def find_tiles(holes: Tensor, device: torch.device) -> Tiles:
    """From the local frames' holes [T, 1, H, W]. On the CPU they cost the device no wait."""
    touched = F.max_pool2d(holes[..., ::4, ::4].amax(0), PATCH, STRIDE, PADDING)
    hot = F.max_pool2d(pad_to_tiles(touched), (ROWS, COLUMNS))[0] > 0
    count = touched.numel()
    index = pad_to_tiles(torch.arange(count, device=holes.device).view_as(touched[0]), count)

    def tokens(chosen: Tensor, places: list[tuple[int, int]]) -> Tensor:
        rows, columns = chosen.nonzero().T[..., None]
        down, right = rows.new_tensor(places).T
        y, x = (rows * ROWS + down) % index.shape[0], (columns * COLUMNS + right) % index.shape[1]
        return index[y, x].to(device)

    return Tiles(tokens(~hot, INSIDE), tokens(hot, INSIDE), tokens(hot, INSIDE + AROUND))
