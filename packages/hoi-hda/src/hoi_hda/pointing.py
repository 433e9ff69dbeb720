"""Pointers: read the encoder's tokens where the hands and the object are. Not in the paper.

A new decoder needs many clips to learn where to look, as a box is a faint hint to its attention.
A pointer is told so tube by tube, and hands the tokens on at their full width.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PLACE_GAIN = 10.0
"""A tube's own logit is one weight beside the token's hundreds, so it has to move faster."""
READING_GAIN = 0.5
"""Brings a normalised reading to about the length of SigLIP's pooled embedding."""


class Pointed(NamedTuple):
    embedding: Tensor
    """[B, E], to add to the video's. It starts at zero."""
    logits: Tensor
    """[B, T, n, 2]: how much each tube shows the hands, and the object."""


class Pointers(nn.Module):
    def __init__(self, token_width: int, tubes: int, embed_dim: int) -> None:
        super().__init__()
        self.look = nn.Parameter(torch.zeros(token_width, 2))
        self.place = nn.Parameter(torch.zeros(tubes, 2))
        self.read = nn.Parameter(torch.zeros(embed_dim, 2 * token_width))

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Pointed:
        """[B, T, n, D] patch tokens, at the [B, n] `visible` tubes or all."""
        place = self.place if visible is None else F.embedding(visible, self.place)[:, None]
        logits = tokens @ self.look + PLACE_GAIN * place
        readings = (logits.softmax(dim=2).mT @ tokens).mean(dim=1)
        readings = READING_GAIN * F.layer_norm(readings, readings.shape[-1:])
        return Pointed(F.linear(readings.flatten(1), self.read), logits)


def box_coverage(boxes: Tensor, tubes: int) -> Tensor:
    """[..., K, 4] corners, as fractions, to the area that they cover in each tube: [..., tubes]."""
    edges = torch.linspace(0, 1, math.isqrt(tubes) + 1, device=boxes.device)
    low, high = boxes[..., :2, None], boxes[..., 2:, None]
    across, down = (high.minimum(edges[1:]) - low.maximum(edges[:-1])).clamp(min=0).unbind(-2)
    return (down.mT @ across).flatten(-2)


def pointing_loss(logits: Tensor, coverage: Tensor) -> Tensor:
    """Cross-entropy over the tubes of [B, T, n, 2], as a mean for each clip: [B].

    `coverage` has the same shape. Where no visible tube is in a box, the loss is zero.
    """
    wanted = F.normalize(coverage, p=1, dim=2)
    return -(wanted * logits.float().log_softmax(dim=2)).sum(dim=2).mean(dim=(1, 2))
