"""OWL-ViT and OWLv2. Each patch proposes a box, and prompts cost the image tower nothing."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hoi_detect.prompts import concepts
from hoi_detect.proposals import Proposals, corners

DEFAULT_PIXELS = 640 * 480


class Patches(NamedTuple):
    """All that the image tower says of a frame, whatever is asked of it."""

    boxes: Tensor
    """[N, 4] centres and sizes, as fractions."""
    embeds: Tensor
    """[N, E], of unit length."""
    shift: Tensor
    scale: Tensor
    """[N, 1] each. A logit is (cosine + shift) * scale."""


class Owl:
    def __init__(self, model: Any, processor: Any, patches: int | None) -> None:
        self.model, self.processor = model, processor
        self.towers = getattr(model, model.config.model_type)
        self.side = model.config.vision_config.patch_size
        self.patches = patches or DEFAULT_PIXELS // self.side**2
        self._query = lru_cache(maxsize=4096)(self._embed)

    def propose(self, frames: Tensor, nouns: Sequence[str]) -> list[Proposals]:
        return [self.ask(*pair) for pair in zip(self.see(frames), nouns, strict=True)]

    def see(self, frames: Tensor) -> list[Patches]:
        """From uint8 [B, H, W, 3], at the frames' own shape rather than squeezed into a square."""
        model, images = self.model, self.processor.image_processor
        aspect = math.sqrt(frames.shape[2] / frames.shape[1])
        grid = (max(1, round(math.sqrt(self.patches) * ratio)) for ratio in (1 / aspect, aspect))
        pixels = frames.to(model.device).permute(0, 3, 1, 2).float()
        pixels = F.interpolate(
            pixels, [n * self.side for n in grid], mode="bicubic", antialias=True
        )
        mean, std = pixels.new_tensor([images.image_mean, images.image_std])[..., None, None]
        pixels = (pixels.clamp(0, 255) / 255 - mean) / std
        feature_map = model.image_embedder(pixels, interpolate_pos_encoding=True)[0].float()
        features, head = feature_map.flatten(1, 2), model.class_head
        with self._in_float32():
            parts = (
                model.box_predictor(features, feature_map, interpolate_pos_encoding=True),
                F.normalize(head.dense0(features), dim=-1),
                head.logit_shift(features),
                F.elu(head.logit_scale(features)) + 1,
            )
        return [Patches(*frame) for frame in zip(*parts, strict=True)]

    def ask(self, patches: Patches, noun: str) -> Proposals:
        logits = self.logits(patches, concepts(noun))
        return Proposals(corners(patches.boxes).cpu(), logits.cpu(), patches.embeds.cpu())

    def logits(self, patches: Patches, prompts: Sequence[tuple[str, ...]]) -> Tensor:
        """[N, len(prompts)]. A prompt is one or more wordings."""
        with self._in_float32():
            queries = torch.stack([self._query(phrases) for phrases in prompts])
            return (patches.embeds @ queries.T + patches.shift) * patches.scale

    def _in_float32(self) -> torch.autocast:
        """For the heads, which cost little. In bf16 a corner would move in steps of pixels."""
        return torch.autocast(self.model.device.type, enabled=False)

    def _embed(self, phrases: tuple[str, ...]) -> Tensor:
        """The mean direction [E] of several wordings."""
        length = self.model.config.text_config.max_position_embeddings
        tokens = self.processor.tokenizer(
            list(phrases), padding=True, truncation=True, max_length=length, return_tensors="pt"
        ).to(self.model.device)
        text = self.towers.get_text_features(tokens.input_ids, tokens.attention_mask).pooler_output
        return F.normalize(F.normalize(text, dim=-1).mean(0), dim=-1)
