"""Hand and object tubelet sets from boxes, and the masking strategies built on them."""

from hoi_mask.sampling import Mask, sample_mask
from hoi_mask.strategies import Strategy
from hoi_mask.tubelets import tubelet_sets

__all__ = ["Mask", "Strategy", "sample_mask", "tubelet_sets"]
