"""The network that continues optical flow into the holes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dehoi_build.inpainting.propainter.layers import CHANNELS, Align, Double, act, conv, two_convs

DECODE_BATCH = 8
"""Full-size activations are the largest, so few frames have them at a time."""


class FlowCompletion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.downsample = nn.Sequential(
            nn.Conv3d(3, 32, (1, 5, 5), (1, 2, 2), (0, 2, 2), padding_mode="replicate"), act()
        )
        self.encoder1 = nn.Sequential(Block(32, 32, 1), act(), Block(32, 64, 2), act())
        self.encoder2 = nn.Sequential(Block(64, 64, 1), act(), Block(64, CHANNELS, 2), act())
        self.mid_dilation = nn.Sequential()
        for dilation in (3, 2, 1):
            self.mid_dilation.extend([_spatial(CHANNELS, CHANNELS, dilation=dilation), act()])
        self.feat_prop_module = Recurrences()
        self.decoder2 = nn.Sequential(conv(CHANNELS, CHANNELS), act(), Double(CHANNELS, 64), act())
        self.decoder1 = nn.Sequential(conv(64, 64), act(), Double(64, 32), act())
        self.upsample = nn.Sequential(conv(32, 32), act(), Double(32, 2))

    def forward(self, forward: Tensor, backward: Tensor, holes: Tensor) -> tuple[Tensor, Tensor]:
        """Both flows [T - 1, 2, H, W], replaced inside the holes [T, 1, H, W] they start from."""
        return (
            self._complete(forward, holes[:-1]),
            self._complete(backward.flip(0), holes[1:].flip(0)).flip(0),
        )

    def _complete(self, flows: Tensor, holes: Tensor) -> Tensor:
        video = torch.cat([flows * (1 - holes), holes], dim=1).transpose(0, 1)[None]
        skip = self.encoder1(self.downsample(video))
        coarse = self.mid_dilation(self.encoder2(skip))
        skip, coarse = skip[0].transpose(0, 1), coarse[0].transpose(0, 1)
        batches = zip(
            self.feat_prop_module(coarse).split(DECODE_BATCH), skip.split(DECODE_BATCH), strict=True
        )
        predicted = [self.upsample(self.decoder1(self.decoder2(x) + fine)) for x, fine in batches]
        return torch.where(holes > 0, torch.cat(predicted), flows)


class Block(nn.Module):
    """A convolution over space and then one over time, on [1, C, T, H, W]."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Sequential(_spatial(inputs, outputs, stride=stride), act())
        self.conv2 = nn.Sequential(
            nn.Conv3d(outputs, outputs, (3, 1, 1), padding=(2, 0, 0), dilation=(2, 1, 1))
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(self.conv1(x))


class Recurrences(nn.Module):
    """Second-order recurrences over [T, 128, h, w], from the last frame and then from the first."""

    def __init__(self) -> None:
        super().__init__()
        inputs = {"backward_": 2 * CHANNELS, "forward_": 3 * CHANNELS}
        self.deform_align = nn.ModuleDict(
            {name: Align(2 * CHANNELS, guide=3 * CHANNELS, limit=5) for name in inputs}
        )
        self.backbone = nn.ModuleDict({name: two_convs(n, 0.1) for name, n in inputs.items()})
        self.fusion = nn.Conv2d(2 * CHANNELS, CHANNELS, 1)

    def forward(self, x: Tensor) -> Tensor:
        backward = self._run("backward_", x.flip(0)).flip(0)
        forward = self._run("forward_", x, [backward])
        return x + self.fusion(torch.cat([backward, forward], dim=1))

    def _run(self, name: str, x: Tensor, extras: Sequence[Tensor] = ()) -> Tensor:
        aligned = last = before = torch.zeros_like(x[:1])
        states = []
        for t, current in enumerate(x.split(1)):
            if t:
                guide = torch.cat([last, current, before], dim=1)
                aligned = self.deform_align[name](torch.cat([last, before], dim=1), guide)
            inputs = torch.cat([current, *(extra[t, None] for extra in extras), aligned], dim=1)
            last, before = aligned + self.backbone[name](inputs), last
            states.append(last)
        return torch.cat(states)


def _spatial(inputs: int, outputs: int, *, stride: int = 1, dilation: int = 1) -> nn.Conv3d:
    return nn.Conv3d(
        inputs,
        outputs,
        (1, 3, 3),
        stride=(1, stride, stride),
        padding=(0, dilation, dilation),
        dilation=(1, dilation, dilation),
    )
