"""Reading what a testbed says of itself and of each clip."""

from pathlib import Path
from typing import Any

from dehoi_build.settings import IN_FORMAT_1
from hoi_data.testbeds import CLIP_RECORDS, RECORD, read_record

Record = dict[str, Any]


def is_built(path: Path) -> bool:
    """Whether the record of a clip is there, and tells of no failure."""
    return path.exists() and "reason" not in read_record(path)


def finished_records(root: Path) -> set[Path]:
    return set(filter(is_built, root.glob(f"{CLIP_RECORDS}/[!.]*")))


def stored_settings(root: Path) -> Record:
    """How the clips in `root` were built. Empty until one is finished."""
    path = root / RECORD
    if not (path.exists() and finished_records(root)):
        return {}
    return {**IN_FORMAT_1, **read_record(path).get("settings", {})}
