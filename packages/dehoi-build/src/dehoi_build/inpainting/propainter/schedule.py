"""Which frames each stage takes together. The cuts are part of the method: they change results."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

FLOW_CONTEXT = 5
COPY_CONTEXT = 10
LONGEST_COPY = 100


@dataclass(frozen=True)
class Chunk:
    """Items that are computed together, from themselves and some context on each side."""

    kept: range
    read: range

    @property
    def inner(self) -> slice:
        """Where the kept items lie among those read."""
        return slice(self.kept.start - self.read.start, self.kept.stop - self.read.start)


@dataclass(frozen=True)
class Window:
    """One pass of the generator."""

    local: range
    references: tuple[int, ...]
    outputs: tuple[int, ...]
    """The local frames whose pixels are needed."""

    @property
    def frames(self) -> tuple[int, ...]:
        return (*self.local, *self.references)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The defaults are those that the weights were released with."""

    raft_updates: int = 20
    sub_video: int = 80
    neighbours: int = 10
    reference_stride: int = 10

    def __post_init__(self) -> None:
        if min(self.raft_updates, self.sub_video, self.neighbours // 2, self.reference_stride) < 1:
            raise ValueError(f"{self}: neighbours must be at least 2, and the others at least 1.")

    def flow_chunks(self, count: int) -> list[Chunk]:
        """Over the `count - 1` flows of a clip of `count` frames."""
        return _chunks(count - 1, self.sub_video, FLOW_CONTEXT)

    def copy_chunks(self, count: int) -> list[Chunk]:
        return _chunks(count, min(self.sub_video, LONGEST_COPY), COPY_CONTEXT)

    def windows(self, count: int) -> Iterator[Window]:
        half, stride = self.neighbours // 2, self.reference_stride
        reach = stride * (self.sub_video // stride // 2) if count > self.sub_video else count
        for centre in range(0, count, half):
            local = range(max(0, centre - half), min(count, centre + half + 1))
            distant = range(max(0, centre - reach), min(count, centre + reach), stride)
            yield Window(local, tuple(t for t in distant if t not in local), tuple(local))

    def windows_for(self, count: int, needed: Container[int]) -> Iterator[Window]:
        """Only the windows, and of those only the outputs, that the `needed` frames depend on."""
        for window in self.windows(count):
            if outputs := tuple(t for t in window.local if t in needed):
                yield replace(window, outputs=outputs)


def _chunks(count: int, size: int, context: int) -> list[Chunk]:
    items = range(count)
    return [
        Chunk(items[start : start + size], items[max(0, start - context) : start + size + context])
        for start in items[::size]
    ]
