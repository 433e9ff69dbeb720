"""The generated world for training, drawn on demand."""

import pyarrow as pa
import torch

from hoi_data.resize import resize_to_bytes
from hoi_data.training.base import LABELS, Sample, Sampling, TrainingSet
from hoi_data.video import segment_middles
from hoi_data.world import NOUNS, VERBS, World

CACHE_BYTES = 2**29


class WorldSet(TrainingSet):
    synthetic = True

    def __init__(self, world: World) -> None:
        rows = [(c.text, [VERBS.index(c.verb)], [NOUNS.index(c.noun)], c.scene) for c in world]
        columns = [list(column) for column in zip(*rows, strict=True)]
        super().__init__(pa.table(columns, schema=LABELS), VERBS, NOUNS)
        self.world = world
        self._drawn: dict[tuple[int, Sampling], Sample] = {}

    def name(self, index: int) -> str:
        return self.world[index].id

    def load(self, index: int, sampling: Sampling) -> Sample:
        sample = self._drawn.get((index, sampling)) or self._draw(index, sampling)
        if len(self._drawn) * sample.frames.numel() < CACHE_BYTES:
            self._drawn[index, sampling] = sample
        return sample

    def has_boxes(self, index: int, sampling: Sampling) -> bool:
        return True

    def _draw(self, index: int, sampling: Sampling) -> Sample:
        drawn = self.world[index].render(segment_middles(0, self.world.frames, sampling.frames))
        hands = torch.zeros(sampling.frames, sampling.hands, 4)
        objects = torch.zeros(sampling.frames, sampling.objects, 4)
        hands[:, 0] = torch.from_numpy(drawn.hand_boxes) / self.world.size
        objects[:, 0] = torch.from_numpy(drawn.object_boxes) / self.world.size
        frames = resize_to_bytes(torch.from_numpy(drawn.original), sampling.size, sampling.resize)
        return Sample(frames, hands, objects)
