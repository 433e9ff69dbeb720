"""The names in a testbed folder, which `dehoi-build` writes and `hoi-eval` reads."""

from pathlib import Path
from typing import Any

from hoi_data.errors import InputError
from hoi_data.files import StrPath, check_format_version, read_json

FORMAT_VERSION = 2
"""Version 1 has no `sam2_size` or `forearms` among its settings, and lists every clip."""
DEFAULT_PARENT = Path("testbeds")
RECORD = "testbed.json"
GALLERY = "gallery.html"
VERBS = "verbs.csv"
FOLDERS = VIDEOS, MASKS, CUES, CLIP_RECORDS = ("videos", "masks", "cues", "records")
VARIANTS = ORIGINAL, HAND_CENTRIC, OBJECT_CENTRIC = ("original", "hand_centric", "object_centric")
"""The kinds of clip in every testbed: untouched, without the object, and without the hand."""
BACKGROUND_INPAINTED = "background_inpainted"
CONTROLS = {
    "background": {BACKGROUND_INPAINTED: ORIGINAL},
    "blurred": {"hand_centric_blurred": HAND_CENTRIC, "object_centric_blurred": OBJECT_CENTRIC},
    "warped": {"hand_centric_warped": HAND_CENTRIC, "object_centric_warped": OBJECT_CENTRIC},
}
"""For each control, the kinds of clip that it adds, and the kind that each is compared with."""


def manifest(folder: Path, variant: str = ORIGINAL) -> Path:
    """The original's is written last, so it marks a testbed as ready to evaluate."""
    return folder / f"{variant}.csv"


def video(folder: Path, name: str, variant: str) -> Path:
    """Here and below, `name` is the clip's id as a file name."""
    return folder / VIDEOS / name / f"{variant}.mp4"


def mask(folder: Path, name: str, kind: str, frame: int) -> Path:
    return folder / MASKS / name / kind / f"{frame:06d}.png"


def cues(folder: Path, name: str) -> Path:
    return folder / CUES / f"{name}.json"


def holds(video: Path) -> bool:
    """Whether a video is one of a testbed's."""
    return (video.absolute().parent.parent.parent / RECORD).is_file()


def read_record(path: Path) -> dict[str, Any]:
    """The record of a testbed or of one of its clips, unless a later release wrote it."""
    record: dict[str, Any] = read_json(path)
    check_format_version(record, FORMAT_VERSION, path)
    return record


def finished_record(folder: Path) -> dict[str, Any]:
    """A testbed's record. Empty for the generated world's true variants, which have none."""
    record = read_record(folder / RECORD) if (folder / RECORD).exists() else {}
    if record.get("complete") is False:
        raise InputError(f"{folder}: is unfinished. Run hoi build-dehoi again to resume it.")
    return record


def newest_testbed(parent: StrPath = DEFAULT_PARENT) -> Path | None:
    """The testbed in `parent` that was finished last, if there is any."""
    finished = Path(parent).glob(f"*/{manifest(Path()).name}")
    latest = max(finished, key=lambda path: path.stat().st_mtime_ns, default=None)
    return latest.parent if latest else None
