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


def for_hands(frame: Proposals) -> Evidence:
    boxes, logits = frame.boxes, _logits(frame)
    shares, iou = logits["hand"].softmax(0), box_iou(boxes, boxes)
    # A box around an arm, or around both hands, has a hand's box inside it.
    inside = (containment(boxes, boxes).T > 0.8) & (iou < 0.5)
    return {
        "bias": torch.ones(len(boxes)),
        **{name: logits[name] for name in ("hand", "arm", "thing", "container", "surface")},
        "hand_share": logits["hand"].log_softmax(0),
        "backing": (iou**2 @ shares).clamp(1e-9).log(),
        "holds_hand": inside.float() @ shares,
        "inside_hand": inside.T.float() @ shares,
        **_shape(boxes),
    }


def for_objects(frame: Proposals, hands: Tensor) -> Evidence:
    """`hands` are the [K, 4] boxes chosen on this frame. With none, their evidence is zero."""
    boxes, logits = frame.boxes, _logits(frame)
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, box_area(boxes).log() / 2
    evidence = {**logits, **_shape(boxes), "off_centre": (centres - 0.5).square().sum(1)}
    evidence["noun_share"] = frame.logits.log_softmax(1)[:, -1]
    evidence["noun_chance"] = logits["noun"].softmax(0).sqrt()
    evidence["noun_sure"] = logits["noun"].sigmoid().sqrt()
    gaps = torch.maximum(boxes[:, None, :2] - hands[:, 2:], hands[:, :2] - boxes[:, None, 2:])
    # A hand reaches up the frame from its wearer, so what it holds is near its top edge.
    tips = torch.stack([hands[:, ::2].mean(1), hands[:, 1]], dim=1)
    pairs = {
        "is_hand": box_iou(boxes, hands),
        "inside_hand": containment(boxes, hands),
        "covers_hand": containment(hands, boxes).T,
        "touches_hand": (-gaps.amax(2) * 20).sigmoid(),
        "near_fingers": (-torch.cdist(centres, tips) * 5).exp(),
        "hand_sized": (-(sizes[:, None] - box_area(hands).log() / 2).square()).exp(),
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
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    return {"area": width * height, "elongation": (width / height).log().abs()}


def containment(a: Tensor, b: Tensor) -> Tensor:
    """[len(a), len(b)]: the share of each of `a` that lies inside each of `b`."""
    sides = torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])
    return sides.clamp(0).prod(2) / box_area(a)[:, None]
