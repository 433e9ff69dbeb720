"""The generator's eight transformer blocks."""

from collections.abc import Sequence

from torch import Tensor, nn

from dehoi_build.inpainting.propainter.attention import Attention, Frames
from dehoi_build.inpainting.propainter.tiles import Tiles
from dehoi_build.inpainting.propainter.tokens import PATCH, WIDTH, fold, unfold

DEPTH = 8
HIDDEN = 40 * PATCH**2


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.transformer = nn.ModuleList(Block(parity=index % 2) for index in range(DEPTH))

    def forward(self, x: Tensor, size: Sequence[int], tiles: Tiles, outputs: Frames) -> Tensor:
        """Tokens [T, rows, columns, 512] of maps of `size`, to those of the frames in `outputs`."""
        *inner, last = self.transformer
        for block in inner:
            x = block(x, size, tiles, slice(None))
        return last(x, size, tiles, outputs)


class Block(nn.Module):
    def __init__(self, parity: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.attention = Attention(parity)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = OverlapMlp()

    def forward(self, x: Tensor, size: Sequence[int], tiles: Tiles, outputs: Frames) -> Tensor:
        x = x[outputs] + self.attention(self.norm1(x), tiles, outputs)
        return x + self.mlp(self.norm2(x), size)


class OverlapMlp(nn.Module):
    """Its hidden units are patches, which are averaged where they overlap."""

    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Sequential(nn.Linear(WIDTH, HIDDEN))
        self.fc2 = nn.Sequential(nn.GELU(), nn.Linear(HIDDEN, WIDTH))

    def forward(self, x: Tensor, size: Sequence[int]) -> Tensor:
        overlaps = fold(x.new_ones(1, *x.shape[1:3], PATCH**2), size)
        return self.fc2(unfold(fold(self.fc1(x), size) / overlaps))
