"""Which tubelets belong to a hand and which to an object (section 3.1.2 of the paper)."""

from importlib.util import find_spec

import torch
from torch import Tensor

HAS_TRITON = find_spec("triton") is not None


def tubelet_sets(
    hand_boxes: Tensor,
    object_boxes: Tensor,
    *,
    image_size: int | tuple[int, int],
    patch_size: int,
) -> tuple[Tensor, Tensor]:
    """The tubelets that some box covers by more than half, in some frame.

    Boxes are [B, T, K, 4] pixel corners (left, top, right, bottom). One without a positive width
    and height, NaN included, is absent. `image_size` is a side, or (height, width). Returns the
    hand's and the object's sets as bool [B, N], in row-major order.
    """
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    if min(height, width, patch_size) < 1 or height % patch_size or width % patch_size:
        raise ValueError(f"Patches of {patch_size} do not tile an image of {height} x {width}.")
    for boxes in (hand_boxes, object_boxes):
        if boxes.ndim != 4 or boxes.shape[-1] != 4 or len(boxes) != len(hand_boxes):
            raise ValueError(
                "Boxes must be [B, T, K, 4] with one B, not "
                f"{list(hand_boxes.shape)} and {list(object_boxes.shape)}."
            )
    covered = covered_patches
    if hand_boxes.is_cuda and HAS_TRITON:
        from hoi_mask.kernel import covered_patches as covered
    grid = (height // patch_size, width // patch_size, patch_size)
    return (
        covered(hand_boxes.flatten(1, 2).float(), *grid),
        covered(object_boxes.flatten(1, 2).float(), *grid),
    )


def covered_patches(boxes: Tensor, rows: int, columns: int, patch_size: int) -> Tensor:
    """float32 [B, M, 4] boxes to bool [B, rows * columns]. The reference for the kernel."""

    def overlap(low: Tensor, high: Tensor, count: int) -> Tensor:
        edges = torch.arange(count, device=boxes.device) * patch_size
        return (high.minimum(edges + patch_size) - low.maximum(edges)).clamp(min=0)

    left, top, right, bottom = boxes[..., None].unbind(-2)
    area = overlap(top, bottom, rows)[..., :, None] * overlap(left, right, columns)[..., None, :]
    return (area > patch_size**2 / 2).any(dim=1).flatten(1)
