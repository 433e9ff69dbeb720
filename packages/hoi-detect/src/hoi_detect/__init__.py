"""Hand and object boxes for any clips, as cue files."""

from hoi_detect.detecting import detect
from hoi_detect.settings import Settings as Settings

__all__ = ["detect"]
