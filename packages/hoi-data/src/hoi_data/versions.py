"""Telling whether a file has changed, without reading all of it."""

import hashlib
import os
import time
import uuid
from pathlib import Path

CLOCK_TICK_SECONDS = 2
"""The coarsest step in which a file system notes times."""
SAMPLE_BYTES = 2**16


def file_version(path: Path) -> object:
    """A key for what this process remembers of a file. It differs once the file does."""
    try:
        stat = path.stat()
        # A file that was just written may change again within the same tick.
        recent = abs(time.time() - stat.st_ctime) < CLOCK_TICK_SECONDS
        content = content_stamp(path) if recent else None
    except OSError:
        return None
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, content


def content_stamp(path: Path) -> str:
    """A digest of a small file. Empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").hexdigest()
    except OSError:
        return ""


def media_stamp(path: Path) -> str:
    """Like a digest, for a large file or a folder of frames. It holds when they are moved."""
    try:
        if path.is_dir():
            with os.scandir(path) as entries:
                stats = {e.name: e.stat() for e in entries if not e.name.startswith(".")}
            sample = b""
        else:
            stats = {path.name: path.stat()}
            with path.open("rb") as file:
                sample = file.read(SAMPLE_BYTES)
    except OSError:
        return ""
    listing = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())
    return hashlib.sha1(repr(listing).encode() + sample).hexdigest()


def source_stamp(source: Path) -> str:
    """For the key of a cache: it changes when a file does, or any file in a folder of frames."""
    try:
        files = sorted(source.iterdir()) if source.is_dir() else [source]
        states = [(file.name, file.stat()) for file in files]
    except OSError:
        return uuid.uuid4().hex  # Matches nothing. Reading the source will say what is wrong.
    # The change time catches a copy that kept the size and the modification time.
    facts = [(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states]
    return cache_key(str(source.resolve()), facts)


def cache_key(*parts: object) -> str:
    """A name for all that a cache's entry depends on, given as plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
