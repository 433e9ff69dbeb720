"""The masking strategies. Each is an order of preference, so every clip masks the same count."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

# The turn in which background, object-only and hand tubelets are masked, lowest first.
PRIORITIES = {
    "hand": (1, 2, 0),
    "object": (1, 0, 2),
    "background": (0, 1, 1),
    "random": (0, 0, 0),
}
PAPER_MIX = {"hand": 0.08, "object": 0.72, "background": 0.20}

Strategy = str | Mapping[str, float]


class Mask(NamedTuple):
    """Ascending tubelet indices: int64 [B, n] and [B, N - n]."""

    visible: Tensor
    masked: Tensor


def sample_mask(
    hand: Tensor,
    object: Tensor,
    *,
    ratio: float = 0.5,
    strategy: Strategy = "mixed",
    generator: torch.Generator | None = None,
) -> Mask:
    """Mask `round(ratio * N)` tubelets of each clip, given its bool [B, N] sets.

    `strategy` is "hand", "object", "background", "random", a mapping of those to probabilities,
    or "mixed" for the paper's mapping. An entity that is too large is subsampled. When the
    background runs out, the other entity fills the count.
    """
    device = hand.device if generator is None else generator.device
    noise = torch.rand(len(hand), hand.shape[-1] + 1, generator=generator, device=device)
    return mask_from_noise(hand, object, noise.to(hand.device), ratio=ratio, strategy=strategy)


def mask_from_noise(
    hand: Tensor, object: Tensor, noise: Tensor, *, ratio: float, strategy: Strategy
) -> Mask:
    """`sample_mask` with its uniform draws given as [B, N + 1]. A row decides its clip alone."""
    if hand.ndim != 2 or hand.shape != object.shape or {hand.dtype, object.dtype} != {torch.bool}:
        raise ValueError("hand and object must be bool tensors of one shape, [B, N].")
    count = masked_count(ratio, hand.shape[1])
    mix = probabilities(strategy)
    rows = [
        (end, *PRIORITIES[name]) for name, end in zip(mix, accumulate(mix.values()), strict=True)
    ]
    table = torch.tensor(rows).to(noise, non_blocking=True)
    priorities = table[(noise[:, :1] >= table[:-1, 0]).sum(dim=1), 1:]
    kind = torch.where(hand, 2, object.long())
    order = (2 * priorities.gather(1, kind) + noise[:, 1:]).argsort(dim=1, stable=True)
    return Mask(visible=order[:, count:].sort().values, masked=order[:, :count].sort().values)


def masked_count(ratio: float, tubelets: int) -> int:
    if not 0 <= ratio < 1 or round(ratio * tubelets) == tubelets:
        raise ValueError(f"The mask ratio must be from 0 and leave a tubelet visible, not {ratio}.")
    return round(ratio * tubelets)


def probabilities(strategy: Strategy) -> dict[str, float]:
    """The strategies that can be drawn, in a fixed order, with their probabilities."""
    if isinstance(strategy, str):
        strategy = PAPER_MIX if strategy == "mixed" else {strategy: 1.0}
    if unknown := strategy.keys() - PRIORITIES.keys():
        raise ValueError(
            f"Unknown strategy {min(unknown)!r}. Choose from mixed, {', '.join(PRIORITIES)}."
        )
    values = list(strategy.values())
    if not math.isclose(sum(values), 1, abs_tol=1e-6) or min(values) < 0:
        raise ValueError(
            f"Masking probabilities must be from 0 and sum to 1, not {dict(strategy)}."
        )
    return {name: strategy[name] for name in PRIORITIES if strategy.get(name)}
