"""Named evidence about each box, which `weights.json` weighs. Boxes are [N, 4] fractions."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_area, box_iou

from hoi_detect.prompts import NAMES
from hoi_detect.proposals import Proposals

Evidence = dict[str, Tensor]
"""A value [N] for each name."""

TINY = 1e-4


def for_hands(frame: Proposals) -> Evidence:
    logits, shape = _logits(frame), _shape(frame.boxes)
    return {
        "bias": torch.ones(len(frame.boxes)),
        **{name: logits[name] for name in ("hand", "arm", "thing")},
        "hand_gap": logits["hand"] - logits["hand"].logsumexp(0),
        **{name: shape[name] for name in ("size", "size_squared", "elongation", "y")},
    }


def for_objects(frame: Proposals, hands: Tensor) -> Evidence:
    """`hands` are the [K, 4] boxes chosen on this frame. With none, their evidence is zero."""
    boxes, logits = frame.boxes, _logits(frame)
    evidence = {**logits, **_shape(boxes)}
    evidence["noun_share"] = frame.logits.log_softmax(1)[:, -1]
    evidence["noun_chance"] = logits["noun"].softmax(0).sqrt()
    shared = _shared_area(boxes, hands)
    gaps = torch.maximum(boxes[:, None, :2] - hands[:, 2:], hands[:, :2] - boxes[:, None, 2:])
    # A hand reaches up the frame from its wearer, so what it holds is near its top edge.
    tips = torch.stack([hands[:, ::2].mean(1), hands[:, 1]], dim=1)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    pairs = {
        "is_hand": box_iou(boxes, hands),
        "inside_hand": shared / box_area(boxes).clamp(TINY)[:, None],
        "covers_hand": shared / box_area(hands),
        "touches_hand": (-gaps.amax(2) * 20).sigmoid(),
        "near_hand": (-gaps.clamp(0).norm(dim=2) * 5).exp(),
        "near_fingers": (-torch.cdist(centres, tips) * 5).exp(),
    }
    evidence |= {name: F.pad(value, (0, 1)).amax(1) for name, value in pairs.items()}
    evidence["touches_both"] = pairs["touches_hand"].prod(1) * (len(hands) > 1)
    return evidence


def across_frames(frame: Proposals, others: Sequence[Proposals]) -> Evidence:
    """How far nearby frames favour each box. Here `logits` are [N] log-probabilities."""
    looks, places = torch.zeros(2, len(frame.boxes))
    for other in others:
        likeness = 10 * (frame.embeds @ other.embeds.T - 1)
        looks += (likeness + other.logits).logsumexp(1) / len(others)
        places += box_iou(frame.boxes, other.boxes) @ other.logits.exp() / len(others)
    return {"alone": frame.logits, "same_look": looks, "same_place": places}


def _logits(frame: Proposals) -> Evidence:
    return dict(zip(NAMES, frame.logits.T, strict=True))


def _shape(boxes: Tensor) -> Evidence:
    width, height = (boxes[:, 2:] - boxes[:, :2]).clamp(TINY).log().T
    x, y = (boxes[:, :2] + boxes[:, 2:] - 1).T
    size = (width + height) / 2
    return {
        "size": size,
        "size_squared": size**2,
        "elongation": (width - height).abs(),
        "x_squared": x**2,
        "y": y,
        "y_squared": y**2,
    }


def _shared_area(a: Tensor, b: Tensor) -> Tensor:
    sides = torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])
    return sides.clamp(0).prod(2)
