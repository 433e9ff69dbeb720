"""Hand and object boxes for any clips, as cue files."""

from hoi_detect.detecting import detect

__all__ = ["detect"]
