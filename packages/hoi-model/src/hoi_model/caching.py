"""Giving a model its feature caches. The frozen weights must not change afterwards."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor

from hoi_model.digests import identity
from hoi_model.features import FeatureCache
from hoi_model.model import HOIModel


def cache_clips(model: HOIModel) -> FeatureCache[Tensor]:
    """Look `frozen_features` up from now on. An item is a clip as `model.resize` gives it."""

    def compute(clips: Sequence[Tensor]) -> Tensor:
        return model.frozen_features(model.normalise(torch.stack(list(clips)).to(model.device)))

    spec = model.spec
    settings = [asdict(spec.video), asdict(spec.preprocessing), spec.frozen_blocks, spec.probe]
    if spec.probe:
        state = {k: v for k, v in model.state_dict().items() if not k.startswith(("text", "head"))}
    else:
        state = dict(model.video.lower_parameters(spec.frozen_blocks))
    model.clip_cache = FeatureCache(compute, identity(settings, state))
    return model.clip_cache


def cache_texts(model: HOIModel) -> FeatureCache[str]:
    """Look `text_features` up from now on."""

    def compute(texts: Sequence[str]) -> Tensor:
        return model.text(model.tokenize(texts))

    name = identity(asdict(model.spec.text), model.text.state_dict())
    model.text_cache = FeatureCache(compute, name)
    return model.text_cache


def clip_feature_bytes(model: HOIModel) -> int:
    """The room that one clip takes in the cache."""
    video = model.spec.video
    tokens = model.spec.frames * video.tubes + (video.pool == "cls")
    return 4 * (model.embed_dim if model.spec.probe else tokens * video.width)
