"""Hungarian matching of 12 queries to 4 boxes, costs included."""

from collections.abc import Iterator

import torch
from scipy.optimize import linear_sum_assignment

from benchmarks.harness import Figure, Setup, durations, interleave, ratios
from hoi_hda import assign, box_cost
from hoi_hda.boxes import to_corners


def matching(setup: Setup) -> Iterator[Figure]:
    """Box matching, 1,024 frames"""
    from transformers.loss.loss_for_object_detection import HungarianMatcher

    frames = 16 if setup.quick else 1024
    predicted, wanted = (torch.rand(frames, count, 4) / 2 + 0.1 for count in (12, 4))
    corners, detr = to_corners(wanted), HungarianMatcher(class_cost=0, bbox_cost=5, giou_cost=2)
    outputs = {"logits": torch.zeros(frames, 12, 1), "pred_boxes": predicted}
    targets = [{"class_labels": torch.zeros(4).long(), "boxes": boxes} for boxes in wanted]
    times = interleave(
        {
            "transformers' DETR matcher": lambda: detr(outputs, targets),
            "Batched costs with a scipy loop": lambda: [
                linear_sum_assignment(cost) for cost in box_cost(predicted, corners).numpy()
            ],
            "Ours": lambda: assign(box_cost(predicted, corners)),
        },
        setup,
    )
    theirs, looped, ours = times.values()
    yield from durations(times, "ms")
    yield Figure("Speed against DETR's", ratios(theirs, ours), "times", ("≥", 300))
    yield Figure("Speed against the scipy loop", ratios(looped, ours), "times", (">", 1))
