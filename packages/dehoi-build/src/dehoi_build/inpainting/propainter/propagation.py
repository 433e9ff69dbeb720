"""Carrying the generator's features along the flow between neighbouring frames."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dehoi_build.inpainting.propainter.layers import CHANNELS, Align, two_convs
from dehoi_build.inpainting.propainter.warping import sweep, warp

SWEEPS = ("backward_1", "forward_1")


class Propagation(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.deform_align = nn.ModuleDict(
            {name: Align(CHANNELS, guide=2 * CHANNELS + 5, limit=3) for name in SWEEPS}
        )
        self.backbone = nn.ModuleDict({name: two_convs(2 * CHANNELS + 2) for name in SWEEPS})
        self.fuse = two_convs(2 * CHANNELS + 2)

    def forward(self, features: Tensor, masks: Tensor, forward: Tensor, backward: Tensor) -> Tensor:
        """[T, 128, H/4, W/4] to the same, given masks [T, 2, H, W] and flows [T - 1, 2, H, W]."""
        masks = masks[..., ::4, ::4]
        flows = [
            F.interpolate(f, masks.shape[-2:], mode="bilinear") / 4 for f in (forward, backward)
        ]
        falling = self._sweep(features, masks, *flows, rising=False)
        rising = self._sweep(falling, masks, *flows, rising=True)
        return features + self.fuse(torch.cat([falling, rising, masks], dim=1))

    def _sweep(
        self, inputs: Tensor, masks: Tensor, forward: Tensor, backward: Tensor, *, rising: bool
    ) -> Tensor:
        align, backbone = self.deform_align[SWEEPS[rising]], self.backbone[SWEEPS[rising]]

        def refined(t: int, aligned: Tensor) -> Tensor:
            return aligned + backbone(torch.cat([inputs[t, None], aligned, masks[t, None]], dim=1))

        first = 0 if rising else len(inputs) - 1
        results = {first: refined(first, inputs[first, None])}
        for t, source, flow, trusted in sweep(forward, backward, rising=rising):
            guide = [inputs[t, None], warp(results[source], flow), flow, trusted, masks[t, None]]
            results[t] = refined(t, align(results[source], torch.cat(guide, dim=1), flow))
        return torch.cat([results[t] for t in range(len(inputs))])
