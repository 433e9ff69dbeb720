"""The hand-object video-language model: loading, saving, its objective and its embeddings."""

from hoi_model.building import ModelOptions, build
from hoi_model.loading import export, load, save
from hoi_model.losses import ForwardPass, Loss, WholeBatch
from hoi_model.model import HOIModel

__all__ = [
    "ForwardPass",
    "HOIModel",
    "Loss",
    "ModelOptions",
    "WholeBatch",
    "build",
    "export",
    "load",
    "save",
]
