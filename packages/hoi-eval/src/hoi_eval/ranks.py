"""Sharing work among the processes that torchrun starts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist

T = TypeVar("T")
R = TypeVar("R")

# A rank whose share was cached waits for the others to embed theirs.
PATIENCE = timedelta(days=2)


@contextmanager
def launched_group() -> Iterator[int]:
    """Join torchrun's processes, if it started this one. Yields this process's rank."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield 0
        return
    dist.init_process_group("gloo", timeout=PATIENCE)  # Only arrays in host memory are exchanged.
    try:
        yield dist.get_rank()
    finally:
        dist.destroy_process_group()


def map_across_ranks(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """`work(items)`, with each rank doing its share. Every rank gets all the results, in order."""
    if not (dist.is_available() and dist.is_initialized()):
        return work(items)
    size = dist.get_world_size()
    shares: list[Any] = [None] * size
    dist.all_gather_object(shares, work(items[dist.get_rank() :: size]))
    return [shares[index % size][index // size] for index in range(len(items))]
