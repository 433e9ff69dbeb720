"""TimeSformer with LoRA and tube dropping, text towers and their weight loaders."""

from hoi_encoder.inflation import inflate_timm, load_siglip
from hoi_encoder.lavila import load_lavila
from hoi_encoder.lora import add_lora, merge_lora
from hoi_encoder.reconstruction import ReconstructionDecoder
from hoi_encoder.text import TextConfig, TextTower
from hoi_encoder.timesformer import TimeSformer, VideoConfig
from hoi_encoder.weights import WeightsError

__all__ = [
    "ReconstructionDecoder",
    "TextConfig",
    "TextTower",
    "TimeSformer",
    "VideoConfig",
    "WeightsError",
    "add_lora",
    "inflate_timm",
    "load_lavila",
    "load_siglip",
    "merge_lora",
]
