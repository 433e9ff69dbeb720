"""Time reversal: "open jar" played backwards is one more example of "close jar".

The two share their scene and their object, so only the movement can tell them apart.
"""

import numpy as np
import pyarrow as pa

from hoi_data.provenance.footprint import TrainingFootprint
from hoi_data.texts import opposite_of
from hoi_data.training.base import Sample, Sampling, TrainingSet
from hoi_data.training.joined import JoinedSet
from hoi_data.training.labels import LABELS


def with_reversed_clips(data: TrainingSet) -> TrainingSet:
    """`data`, and then each of its clips that has an `opposite`, played backwards."""
    added = [ReversedSet(part, own) for part in data._joined_sets() if (own := _opposites(part))]
    return JoinedSet([data, *added]) if added else data


class ReversedSet(TrainingSet):
    """A clip keeps its nouns. Its verbs are those of a clip with its new text, if there is one."""

    def __init__(self, source: TrainingSet, opposites: dict[int, str]) -> None:
        """`opposites` has the new text of each clip of `source` that is to be reversed."""
        self.source, self.indices = source, np.array([*opposites])
        verbs = dict(zip(*source.table.select(["text", "verbs"]).to_pydict().values(), strict=True))
        spellings = {text.casefold(): text for text in verbs}
        texts = [t if t in verbs else spellings.get(t.casefold(), t) for t in opposites.values()]
        kept = source.table.take(self.indices)
        columns = [texts, [verbs.get(text, []) for text in texts], kept["nouns"], kept["group"]]
        super().__init__(pa.table(columns, schema=LABELS), source.verbs, source.nouns)
        clips, self.synthetic = source.as_clips(), source.synthetic
        self.model_labelled = sum(clips[index].model_labelled for index in opposites)

    def load(self, index: int, sampling: Sampling) -> Sample:
        return _backwards(self.source.load(int(self.indices[index]), sampling))

    def load_to_augment(
        self, index: int, sampling: Sampling, jitter: np.random.Generator | None
    ) -> Sample:
        return _backwards(self.source.load_to_augment(int(self.indices[index]), sampling, jitter))

    def name(self, index: int) -> str:
        return f"{self.source.name(int(self.indices[index]))}, reversed"

    def has_boxes(self, index: int, sampling: Sampling) -> bool:
        return self.source.has_boxes(int(self.indices[index]), sampling)

    def training_footprint(self) -> TrainingFootprint:
        return self.source.training_footprint()


def _opposites(data: TrainingSet) -> dict[int, str]:
    clips = data.as_clips()
    if len(clips) != len(data):  # A user's set may list only some, and then no index is known.
        return {}
    return {i: text for i, clip in enumerate(clips) if clip.text and (text := opposite_of(clip))}


def _backwards(sample: Sample) -> Sample:
    return Sample(*(part.flip(0) for part in sample))
