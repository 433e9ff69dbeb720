"""Where Ego4D's videos are, in the four layouts that users hold them in."""

import os
import re
from pathlib import Path

from hoi_data.errors import InputError
from hoi_data.video import segment_middles

FPS = 30
SEARCH_DEPTH = 3
UID = re.compile(r"(grp-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def frame_indices(start: float, end: float, count: int) -> list[int]:
    """Upstream's frames for a clip, counted in the full video. Its boxes belong to these."""
    start, end = max(start, 0), max(end, 0)
    first = round(FPS * start)
    return segment_middles(first, first + max(int(FPS * (end - start)), count), count)


def video_path(folder: Path, uid: str) -> Path:
    """`<uid>` (EgoVLP's chunks), or `<uid>.mp4` (a whole file, or LaViLa's or AVION's chunks)."""
    return folder / uid if (folder / uid).is_dir() else folder / f"{uid}.mp4"


def find_video_folder(root: Path, uids: set[str]) -> Path:
    """The folder at or under `root` that holds most of these videos. Chunks win a tie."""
    best, most = root, (0, False)
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        whole = [file for file in files if file.endswith(".mp4") and file[:-4] in uids]
        named = [child for child in folders if child.removesuffix(".mp4") in uids]
        # The folder of boxes is also arranged by video.
        chunked = named if any(any((folder / n).glob("*.mp4")) for n in named[:8]) else []
        if (score := (len(whole) + len(chunked), bool(chunked))) > most:
            best, most = folder, score
        folders[:] = subfolders_to_search(root, folder, set(folders) - set(named))
    if not most[0]:
        raise InputError(
            f"{root}: holds none of the Ego4D videos, as <uid>.mp4 or as chunks in <uid>/. "
            "Get them from https://ego4d-data.org and put or link their folder there."
        )
    return best


def subfolders_to_search(root: Path, folder: Path, names: set[str]) -> list[str]:
    if len(folder.relative_to(root).parts) >= SEARCH_DEPTH:
        return []
    return sorted(name for name in names if not name.startswith(".") and not UID.match(name))
