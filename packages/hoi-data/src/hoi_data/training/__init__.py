"""Clips as training wants them: by index, at the model's size, with boxes and label ids."""

from hoi_data.training.as_dataset import Data, as_training_set
from hoi_data.training.augmentation import Augmentation
from hoi_data.training.base import Sample, Sampling, TrainingSet
from hoi_data.training.checking import Report, box_advice, check, check_data, model_labelled_note
from hoi_data.training.generated import WorldSet
from hoi_data.training.labels import Labels
from hoi_data.training.manifests import ManifestSet
from hoi_data.training.opening import open_training_set
from hoi_data.training.preparing import prepare, prepare_data
from hoi_data.training.reversal import with_reversed_clips

__all__ = [
    "Augmentation",
    "Data",
    "Labels",
    "ManifestSet",
    "Report",
    "Sample",
    "Sampling",
    "TrainingSet",
    "WorldSet",
    "as_training_set",
    "box_advice",
    "check",
    "check_data",
    "model_labelled_note",
    "open_training_set",
    "prepare",
    "prepare_data",
    "with_reversed_clips",
]
