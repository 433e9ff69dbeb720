"""Layers that both networks use. Attribute names and positions follow the released files' keys."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import DeformConv2d

CHANNELS = 128
OFFSET_GROUPS = 16
TAPS = 9 * OFFSET_GROUPS


def conv(inputs: int, outputs: int, *, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride=stride, padding=1, groups=groups)


def act(slope: float = 0.2) -> nn.LeakyReLU:
    return nn.LeakyReLU(slope, inplace=True)


def two_convs(inputs: int, slope: float = 0.2) -> nn.Sequential:
    return nn.Sequential(conv(inputs, CHANNELS), act(slope), conv(CHANNELS, CHANNELS))


class Double(nn.Module):
    """[N, inputs, H, W] to [N, outputs, 2H, 2W]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = conv(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True))


class Align(DeformConv2d):
    """A deformable convolution whose taps a guide moves by up to `limit` pixels, and weighs."""

    def __init__(self, inputs: int, guide: int, limit: float) -> None:
        super().__init__(inputs, CHANNELS, 3, padding=1)
        self.limit = limit
        self.conv_offset = nn.Sequential(
            *(conv(guide, CHANNELS), act(0.1)),
            *(conv(CHANNELS, CHANNELS), act(0.1)),
            *(conv(CHANNELS, CHANNELS), act(0.1)),
            conv(CHANNELS, 3 * TAPS),
        )

    def forward(self, x: Tensor, guide: Tensor, flow: Tensor | None = None) -> Tensor:
        """[N, C, H, W] to [N, 128, H, W]. The taps start from where `flow` [N, 2, H, W] points."""
        offsets, weights = self.conv_offset(guide).split([2 * TAPS, TAPS], dim=1)
        offsets = self.limit * torch.tanh(offsets)
        if flow is not None:
            offsets = offsets + flow.flip(1).repeat(1, TAPS, 1, 1)  # Offsets put y before x.
        return super().forward(x, offsets, torch.sigmoid(weights))
