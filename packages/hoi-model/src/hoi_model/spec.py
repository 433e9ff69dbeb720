"""Everything needed to rebuild a model, as a checkpoint stores it."""

from dataclasses import dataclass
from typing import Any

from hoi_encoder import TextConfig, VideoConfig
from hoi_hda import DecoderConfig


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    resize: str
    """A mode of `hoi_data.resize.resize_frames`."""
    mean: tuple[float, ...] = (127.5,) * 3
    std: tuple[float, ...] = (127.5,) * 3


@dataclass(frozen=True, kw_only=True)
class Lora:
    rank: int
    alpha: float
    attentions: tuple[str, ...]
    """The encoder's attentions that have adapters."""
    decoder: bool


@dataclass(frozen=True, kw_only=True)
class Base:
    """The weights that a checkpoint leaves out because they did not train."""

    source: str
    decoder: str | None
    digest: str


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    video: VideoConfig
    text: TextConfig
    decoder: DecoderConfig | None = None
    preprocessing: Preprocessing
    frames: int
    """How many frames the model was trained on."""
    reconstruction: bool = False
    head: bool = False
    """Whether a matrix adds its correction to the video embedding."""
    frozen_blocks: int = 0
    """The video tower's lowest blocks, which do not train. Masks drop their tubes after these."""
    probe: bool = False
    """Whether the head is all that trains."""
    lora: Lora | None = None
    base: Base | None = None

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "ModelSpec":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        fields = dict(record)
        for name, kind in PARTS.items():
            if part := record.get(name):
                fields[name] = kind(
                    **{k: tuple(v) if isinstance(v, list) else v for k, v in part.items()}
                )
        return cls(**fields)


PARTS: dict[str, Any] = {
    "video": VideoConfig,
    "text": TextConfig,
    "decoder": DecoderConfig,
    "preprocessing": Preprocessing,
    "lora": Lora,
    "base": Base,
}
