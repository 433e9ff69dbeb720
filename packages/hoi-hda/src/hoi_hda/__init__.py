"""The HOI-dynamics-aware decoder, its matcher and its losses."""

from hoi_hda.decoder import DecoderConfig, HDADecoder
from hoi_hda.helping_hands import load_helping_hands
from hoi_hda.losses import box_loss, egonce_loss, egonce_positives, noun_loss, verb_loss
from hoi_hda.matching import assign, box_cost, noun_cost

__all__ = [
    "DecoderConfig",
    "HDADecoder",
    "assign",
    "box_cost",
    "box_loss",
    "egonce_loss",
    "egonce_positives",
    "load_helping_hands",
    "noun_cost",
    "noun_loss",
    "verb_loss",
]
