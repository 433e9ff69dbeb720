"""Training data in any of the forms that a caller may hold it in."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from hoi_data.clips import Clip
from hoi_data.errors import InputError
from hoi_data.files import StrPath
from hoi_data.training.base import TrainingSet
from hoi_data.training.manifests import ManifestSet
from hoi_data.training.opening import open_training_set

Data = StrPath | Iterable[Clip] | TrainingSet


def as_training_set(
    data: Data, verb_taxonomy: StrPath | None = None, noun_taxonomy: StrPath | None = None
) -> TrainingSet:
    if isinstance(data, TrainingSet):
        return data
    if isinstance(data, str | PathLike):
        return open_training_set(data, verb_taxonomy=verb_taxonomy, noun_taxonomy=noun_taxonomy)
    if not (clips := list(data)):
        raise InputError("There are no clips. Give at least one.")
    return ManifestSet(clips, *(Path(f) if f else None for f in (verb_taxonomy, noun_taxonomy)))
