"""Clips as training wants them: by index, at the model's size, with boxes and label ids."""

from hoi_data.training.base import Sample, Sampling, TrainingSet
from hoi_data.training.checking import Report, check, check_data
from hoi_data.training.generated import WorldSet
from hoi_data.training.opening import open_training_set
from hoi_data.training.preparing import prepare, prepare_data

__all__ = [
    "Report",
    "Sample",
    "Sampling",
    "TrainingSet",
    "WorldSet",
    "check",
    "check_data",
    "open_training_set",
    "prepare",
    "prepare_data",
]
