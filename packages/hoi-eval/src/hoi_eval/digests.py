"""Has a suite's data changed? The answer holds when the data is only moved."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from hoi_core.hashing import hash_of
from hoi_core.identity import content_digest, footage_digest
from hoi_data import Clip
from hoi_data.texts import opposite_of
from hoi_eval.suites.base import Suite

READ_WHOLE_BYTES = 2**28
"""A larger video is known by a few pieces of it. A benchmark's take terabytes."""


def file_digest(path: Path) -> str:
    large = path.is_file() and path.stat().st_size > READ_WHOLE_BYTES
    return footage_digest(path) if large else content_digest(path)


def data_digest(suite: Suite, digest: Callable[[Path], str] = file_digest) -> str:
    """Of its labels and times, and of each file's `digest`, in any order."""
    digest = cache(digest)

    def plain(item: object) -> object:
        if not isinstance(item, Clip):
            return digest(item) if isinstance(item, Path) else item
        labels = item.text, item.verbs, item.nouns, item.verb_class, item.noun_class
        return digest(item.video), item.start, item.end, item.fps, labels, opposite_of(item)

    return hash_of(sorted(hash_of(plain(item)) for item in suite._contents()))
