"""Any model behind one interface, with checks on what it returns."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import hoi_model
from hoi_data import InputError
from hoi_data.devices import inference
from hoi_data.files import StrPath
from hoi_predict.settings import Settings

Model = StrPath | object
"""What `hoi_model.load` takes, or what it gives: any object with `embed_videos(clips)` and
`embed_texts(texts)`, or with `score(clips, texts)`."""

PAPER_FRAMES = 16


class ModelError(InputError):
    """A fault of the model, which skipping a clip would not cure."""


class Scorer:
    """A model's scores and embeddings as float32 on the CPU, whatever form it gives them in."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model: Any = model
        self.name = str(getattr(model, "origin", None) or type(model).__name__)
        if isinstance(model, str | PathLike):
            self.model = hoi_model.load(model, settings.hda_decoder, device=settings.device)
            self.name = str(model)
        if not (self.has("score") or (self.has("embed_videos") and self.has("embed_texts"))):
            raise ModelError(
                f"{self.name} cannot compare video with text. "
                "Give it the methods embed_videos and embed_texts, or score."
            )
        self.frames: int = settings.frames or getattr(self.model, "num_frames", 0) or PAPER_FRAMES
        self.measure = "score" if self.has("score") else "cosine"
        self._embedded_texts: dict[tuple[str, ...], Tensor] = {}

    @classmethod
    def of(cls, model: Model, settings: Settings) -> "Scorer":
        """A scorer passes through, so that many clips can share one, and its embedded texts."""
        return model if isinstance(model, cls) else cls(model, settings)

    def has(self, method: str) -> bool:
        return callable(getattr(self.model, method, None))

    def ours(self) -> hoi_model.HOIModel:
        """The model, for work that reaches inside it."""
        if not isinstance(self.model, hoi_model.HOIModel):
            raise ModelError(
                f"{self.name} scores only whole clips, so it gives no boxes or explanations. "
                "Get boxes from hoi detect, or give a run that trained on some."
            )
        return self.model

    def score(self, clips: Sequence[Tensor], texts: Sequence[str]) -> Tensor:
        """uint8 [T, H, W, 3] clips against texts: [clips, texts], higher for a better fit."""
        if self.has("score"):
            return self._call("score", clips, texts)
        if (key := tuple(texts)) not in self._embedded_texts:
            self._embedded_texts[key] = F.normalize(self._call("embed_texts", texts))
        videos, embedded = self.embed_videos(clips), self._embedded_texts[key]
        if videos.shape[1] != embedded.shape[1]:
            raise ModelError(
                f"{self.name} embeds video in {videos.shape[1]} dimensions and text in "
                f"{embedded.shape[1]}. Give both the same."
            )
        return videos @ embedded.T

    def embed_videos(self, clips: Sequence[Tensor]) -> Tensor:
        """uint8 [T, H, W, 3] clips to unit-length [clips, E]."""
        return F.normalize(self._call("embed_videos", clips))

    def _call(self, method: str, *inputs: Sequence[Any]) -> Tensor:
        """A matrix with an axis for each list of inputs. Embeddings have any number of columns."""
        try:
            with inference(self.model):
                output = getattr(self.model, method)(*map(list, inputs))
        except InputError as error:  # Such as a frame count that it cannot take.
            raise ModelError(str(error)) from None
        sizes = [len(listed) for listed in inputs]
        remedy = f"Return a tensor {sizes if len(sizes) == 2 else f'[{sizes[0]}, E]'}."
        if not isinstance(output, Tensor | np.ndarray):
            raise ModelError(f"{method} returned a {type(output).__name__}. {remedy}")
        if output.ndim != 2 or list(output.shape[: len(sizes)]) != sizes:
            raise ModelError(f"{method} returned the shape {list(output.shape)}. {remedy}")
        # A copy, since a model may write its next answer into the same memory.
        matrix = torch.as_tensor(output).detach().to("cpu", torch.float32, copy=True)
        if not matrix.isfinite().all():
            raise ModelError(f"{method} returned NaN or infinity. Check the model's weights.")
        return matrix
