"""What a model must offer to be scored, and the checks on what it returns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from hoi_data import InputError

GRID = 2**24
"""Unit vectors are rounded to multiples of 1 / GRID. Their float64 dot products are then exact,
so equal embeddings tie whatever order a matrix product adds in."""


class VideoTextModel(Protocol):
    """Any object with these two methods can be scored.

    Two attributes are optional. `fingerprint` is a string that changes whenever the weights or the
    preprocessing do; embeddings are cached only with it. `num_frames` is the model's frame count.
    """

    def embed_videos(self, clips: Sequence[Tensor], /) -> Tensor:
        """uint8 RGB clips [T, H, W, 3], whose sizes may differ, to [B, E]."""

    def embed_texts(self, texts: Sequence[str], /) -> Tensor:
        """Sentences to [B, E]."""


def check_model(model: object) -> None:
    for method in ("embed_videos", "embed_texts"):
        if not callable(getattr(model, method, None)):
            raise InputError(f"The model, a {type(model).__name__}, has no {method}. Add one.")
    if not isinstance(getattr(model, "fingerprint", None), str | None):
        raise InputError("The model's fingerprint is not a string. Make it one, or remove it.")


@contextmanager
def inference(model: object) -> Iterator[None]:
    """No gradients and no dropout. A model in the middle of training gets its modes back."""
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    training = [module for module in modules if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def unit_vectors(output: Any, count: int, method: str) -> np.ndarray:
    """What `method` returned for `count` inputs, as float32 [count, E] of unit length."""
    if not isinstance(output, Tensor | np.ndarray):
        raise InputError(f"{method} returned a {type(output).__name__}. Return a tensor [B, E].")
    vectors = torch.as_tensor(output).detach().cpu().double()
    if vectors.ndim != 2 or len(vectors) != count:
        raise InputError(
            f"{method} returned the shape {list(vectors.shape)} for {count} inputs. "
            f"Return [{count}, E]."
        )
    if not vectors.isfinite().all():
        raise InputError(f"{method} returned NaN or infinity. Check the model's weights.")
    return (nn.functional.normalize(vectors, dim=1) * GRID).round().div(GRID).float().numpy()
