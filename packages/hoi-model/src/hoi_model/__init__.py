"""The hand-object video-language model: loading, saving, its objective and its embeddings."""

from hoi_model.checkpoint import export
from hoi_model.loading import load
from hoi_model.model import HOIModel

__all__ = ["HOIModel", "export", "load"]
