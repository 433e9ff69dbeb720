"""Running a model over clips and texts: each distinct one once, in batches, through the cache."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from torch import Tensor

from hoi_data import InputError
from hoi_data.devices import available_cores
from hoi_data.progress import track
from hoi_data.video import check_decoder
from hoi_eval.cache import EmbeddingCache
from hoi_eval.model import VideoTextModel, check_model, inference, unit_vectors
from hoi_eval.ranks import map_across_ranks
from hoi_eval.shots import Input, Shot

T = TypeVar("T")

Embedded = np.ndarray | str
"""A unit vector [E], or why the shot could not be read."""

BATCH_SIZE = 8
TEXTS_PER_CLIP = 16
"""Texts are cheap, so their batches are this many times as large."""
MAX_READERS = 8


class Embedder:
    """Holds the embeddings made so far, so that suites which share clips share the work."""

    def __init__(
        self,
        model: VideoTextModel,
        *,
        batch_size: int = BATCH_SIZE,
        decoder: str = "pyav",
        cache: bool = True,
        shard: bool = True,
    ) -> None:
        check_model(model)
        check_decoder(decoder)
        if batch_size < 1:
            raise InputError(f"The batch size is {batch_size}. Give 1 or more.")
        self.model, self.decoder = model, decoder
        self._batch_size, self._shard = batch_size, shard
        fingerprint = getattr(model, "fingerprint", None) if cache else None
        self._cache = EmbeddingCache(fingerprint, decoder) if fingerprint else None
        self._vectors: dict[Input, np.ndarray] = {}
        self._faults: dict[Input, str] = {}

    def embed(self, items: Iterable[Input]) -> None:
        """Embed those of `items` that are new."""
        new = [i for i in dict.fromkeys(items) if i not in self._vectors and i not in self._faults]
        results = map_across_ranks(self._embed, new) if self._shard else self._embed(new)
        for item, result in zip(new, results, strict=True):
            if isinstance(result, str):
                self._faults[item] = result
            else:
                self._vectors[item] = result
        if len(widths := {len(vector) for vector in self._vectors.values()}) > 1:
            raise InputError(
                f"The model's embeddings have sizes {sorted(widths)}. Return one size."
            )

    def fault(self, items: Iterable[Input]) -> str | None:
        """Why the first unreadable one of `items` could not be read; None if all were."""
        return next((self._faults[item] for item in items if item in self._faults), None)

    def similarity(self, rows: Sequence[Input], columns: Sequence[Input]) -> np.ndarray:
        """The cosines between embedded items: float64 [len(rows), len(columns)]."""
        left, right = (
            np.array([self._vectors[item] for item in items], np.float64)
            for items in (rows, columns)
        )
        return left @ right.T

    def _embed(self, items: Sequence[Input]) -> list[Embedded]:
        results = self._cached(items)
        missing = [item for item in items if item not in results]
        try:
            with inference(self.model):
                for item, result in self._run_model(missing):
                    results[item] = result
                    if self._cache and not isinstance(result, str):
                        self._cache.add(self._cache.key(item), result)
        finally:
            if self._cache:
                self._cache.save()
        return [results[item] for item in items]

    def _cached(self, items: Sequence[Input]) -> dict[Input, Embedded]:
        if not (self._cache and items):
            return {}
        keys = {item: self._cache.key(item) for item in items}
        stored = self._cache.load(set(keys.values()))
        return {item: stored[key] for item, key in keys.items() if key in stored}

    def _run_model(self, items: Sequence[Input]) -> Iterator[tuple[Input, Embedded]]:
        texts = [item for item in items if isinstance(item, str)]
        # Neighbours in one file reuse its index, and its pages in memory.
        shots = sorted(
            (i for i in items if not isinstance(i, str)), key=lambda s: str(s.sources[0])
        )
        return chain(self._embed_shots(shots), self._embed_texts(texts))

    def _embed_texts(self, texts: list[str]) -> Iterator[tuple[Input, Embedded]]:
        size = self._batch_size * TEXTS_PER_CLIP
        for batch in _batches(track(texts, "Embedding texts", len(texts)), size):
            vectors = unit_vectors(self.model.embed_texts(batch), len(batch), "embed_texts")
            yield from zip(batch, vectors, strict=True)

    def _embed_shots(self, shots: list[Shot]) -> Iterator[tuple[Input, Embedded]]:
        reads = zip(shots, _read_ahead(shots, self.decoder, self._batch_size), strict=True)
        for batch in _batches(track(reads, "Embedding clips", len(shots)), self._batch_size):
            yield from ((shot, read) for shot, read in batch if isinstance(read, str))
            if clips := {shot: read for shot, read in batch if not isinstance(read, str)}:
                output = self.model.embed_videos(list(clips.values()))
                yield from zip(clips, unit_vectors(output, len(clips), "embed_videos"), strict=True)


def _read_ahead(shots: list[Shot], decoder: str, depth: int) -> Iterator[Tensor | str]:
    """Each shot's frames or its fault, decoded by threads while the model works."""

    def read(shot: Shot) -> Tensor | str:
        try:
            return shot.read(decoder)
        except InputError as error:
            return str(error)

    pending: deque[Future[Tensor | str]] = deque()
    with ThreadPoolExecutor(min(MAX_READERS, available_cores())) as pool:
        for shot in shots:
            pending.append(pool.submit(read, shot))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _batches(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while batch := list(islice(items, size)):
        yield batch
