"""`embed_videos` cut into stages, so that windows which overlap can share their frames."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hoi_data.calling import SharedStages, Stages

if TYPE_CHECKING:
    from hoi_model.model import HOIModel


def stages(model: "HOIModel") -> Stages:
    """Every model shares its resizing, and one with an image tower the blocks of that too."""
    spec = model.spec

    def resize(frame: Tensor) -> Tensor:
        return model.resize(frame[None])[0]

    def pixels(clips: list[Tensor]) -> Tensor:
        return model.normalise(torch.stack(clips).to(model.device, non_blocking=True))

    def frozen(frames: list[Tensor]) -> Tensor:
        alone = [frame[None] for frame in frames]
        if model.clip_cache and spec.probe:  # Tokens would fill the disk.
            return model.clip_cache(alone).to(model.device)
        return model.frozen_features(pixels(alone))

    def from_frozen(clips: list[Tensor]) -> Tensor:
        each = torch.stack(clips)
        features = each.float().mean(dim=1) if spec.probe else each.flatten(1, 2)
        return model.from_frozen(features, each.shape[1]).video

    def pooled(frames: list[Tensor]) -> Tensor:
        return model.encode_video(pixels([frame[None] for frame in frames])).float()

    if spec.decoder is None and model.video.keeps_frames_apart(spec.video.depth):
        if not spec.probe:  # All that follows the mean over frames is linear.
            return SharedStages(resize, pooled, lambda clips: torch.stack(clips).mean(dim=1))
        return SharedStages(resize, frozen, from_frozen)
    if spec.frozen_blocks and not spec.probe and model.video.keeps_frames_apart(spec.frozen_blocks):
        kind = SharedStages if 2 * spec.frozen_blocks > spec.video.depth else Stages
        return kind(resize, frozen, from_frozen)
    return Stages(resize, lambda frames: frames, lambda clips: model.encode_video(pixels(clips)))
