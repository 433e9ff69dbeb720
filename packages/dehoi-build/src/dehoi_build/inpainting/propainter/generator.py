"""The network that paints the holes. Its steps are separate, so that windows can share them."""

import torch
from torch import Tensor, nn

from dehoi_build.inpainting.propainter.attention import Frames
from dehoi_build.inpainting.propainter.layers import CHANNELS, Double, act, conv
from dehoi_build.inpainting.propainter.propagation import Propagation
from dehoi_build.inpainting.propainter.tiles import Tiles
from dehoi_build.inpainting.propainter.tokens import Tokenise, Untokenise
from dehoi_build.inpainting.propainter.transformer import Transformer

STEM = 8
"""The output of this many of the encoder's layers is fed again to its last four convolutions."""


class Generator(nn.Module):
    """Features are [T, 128, H/4, W/4], and masks [T, 2, H, W]: the holes, and what copying left."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.feat_prop_module = Propagation()
        self.ss = Tokenise()
        self.transformers = Transformer()
        self.sc = Untokenise()
        self.decoder = nn.Sequential(
            *(Double(CHANNELS, CHANNELS), act(), conv(CHANNELS, 64), act()),
            *(Double(64, 64), act(), conv(64, 3), nn.Tanh()),
        )

    def encode(self, frames: Tensor, masks: Tensor) -> Tensor:
        """The features of frames [T, 3, H, W], each from itself alone."""
        return self.encoder(torch.cat([frames, masks], dim=1))

    def propagate(
        self, features: Tensor, masks: Tensor, forward: Tensor, backward: Tensor
    ) -> Tensor:
        """Mix the first `len(masks)` frames along their flows. The rest are references."""
        local = self.feat_prop_module(features[: len(masks)], masks, forward, backward)
        return torch.cat([local, features[len(masks) :]])

    def attend(self, features: Tensor, tiles: Tiles, outputs: Frames) -> Tensor:
        """The features of the frames in `outputs`, after looking at all frames."""
        size = features.shape[-2:]
        tokens = self.transformers(self.ss(features), size, tiles, outputs)
        return features[outputs] + self.sc(tokens, size)

    def decode(self, features: Tensor) -> Tensor:
        """Frames [T, 3, H, W] in [-1, 1]."""
        return self.decoder(features)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for layer in (
            *(conv(5, 64, stride=2), conv(64, 64), conv(64, 128, stride=2), conv(128, 256)),
            conv(256, 384),
            conv(256 + 384, 512, groups=2),
            conv(256 + 512, 384, groups=4),
            conv(256 + 384, 256, groups=8),
            conv(256 + 256, CHANNELS),
        ):
            self.layers.extend([layer, act()])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers[:STEM]:
            x = layer(x)
        stem = x
        for layer in self.layers[STEM:]:
            if isinstance(layer, nn.Conv2d) and x is not stem:
                shares = [part.unflatten(1, (layer.groups, -1)) for part in (stem, x)]
                x = torch.cat(shares, dim=2).flatten(1, 2)
            x = layer(x)
        return x
