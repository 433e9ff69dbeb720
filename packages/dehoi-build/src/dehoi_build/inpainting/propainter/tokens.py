"""Overlapping patches of a feature map as tokens, and tokens back to a map."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from dehoi_build.inpainting.propainter.layers import CHANNELS, conv

WIDTH = 512
PATCH, STRIDE, PADDING = 7, 3, 3


def fold(patches: Tensor, size: Sequence[int]) -> Tensor:
    """Sum [T, rows, columns, C * 49] into [T, C, *size]."""
    columns = patches.flatten(1, 2).transpose(1, 2)
    return F.fold(columns, (size[0], size[1]), PATCH, stride=STRIDE, padding=PADDING)


def unfold(maps: Tensor) -> Tensor:
    """[T, C, h, w] to [T, rows, columns, C * 49]."""
    columns = F.unfold(maps, PATCH, stride=STRIDE, padding=PADDING)
    return columns.transpose(1, 2).unflatten(1, (math.ceil(maps.shape[2] / STRIDE), -1))


class Tokenise(nn.Module):
    """[T, 128, h, w] to [T, rows, columns, 512]."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Linear(CHANNELS * PATCH**2, WIDTH)

    def forward(self, maps: Tensor) -> Tensor:
        # As a convolution, the patches are never laid out in memory.
        kernel = self.embedding.weight.view(WIDTH, CHANNELS, PATCH, PATCH)
        return F.conv2d(maps, kernel, self.embedding.bias, STRIDE, PADDING).permute(0, 2, 3, 1)


class Untokenise(nn.Module):
    """[T, rows, columns, 512] to [T, 128, *size]."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Linear(WIDTH, CHANNELS * PATCH**2)
        self.bias_conv = conv(CHANNELS, CHANNELS)

    def forward(self, tokens: Tensor, size: Sequence[int]) -> Tensor:
        return self.bias_conv(fold(self.embedding(tokens), size))
