"""The run: every clip that is due, and then the listings."""

import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from hoi_data import Clip, InputError
from hoi_data.devices import choose_device
from hoi_data.files import StrPath, locked
from hoi_data.progress import track
from hoi_data.ranks import this_shard
from hoi_data.video import check_decoder
from hoi_detect.detectors import Detector, load_detector
from hoi_detect.folder import Folder
from hoi_detect.looking import Look, look_at
from hoi_detect.settings import Settings

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 120


def detect(
    clips: Iterable[Clip],
    out: StrPath,
    settings: Settings | None = None,
    *,
    batch_size: int = 8,
    device: str = "auto",
    decoder: str = "pyav",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write or resume `out/clips.csv` and its cue files, and return what `detect.json` holds.

    Under `torchrun` or in a Slurm array each process does its share, and `complete` is false for
    those that end before the last. A clip that cannot be read is listed in `skipped`, and tried
    again by the next call. `overwrite` allows redoing clips whose input or settings have changed.
    """
    check_decoder(decoder)
    if batch_size < 1:
        raise InputError(f"--batch-size is {batch_size}. Give 1 or more.")
    settings, hardware, (index, count) = settings or Settings(), choose_device(device), this_shard()
    folder = Folder(Path(out), list(clips), settings)
    with locked(folder.root, shard=(index, count)):
        folder.check(overwrite=overwrite)
        share = [clip for clip in folder.clips[index::count] if folder.wants(clip)]
        due = [clip for clip in share if not folder.is_done(clip)]
        if len(due) < len(share):
            log.info("%d of %d clips are already done.", len(share) - len(due), len(share))
        if due:
            log.info("Looking at %d clips with %s, on %s.", len(due), settings.name, hardware)
            detector = load_detector(settings, hardware)
            folder.start(due)
            looks = look_at(due, detector, settings, batch_size, decoder)
            _record_each(looks, len(due), detector, folder)
        return folder.finish()


def _record_each(looks: Iterable[Look], total: int, detector: Detector, folder: Folder) -> None:
    started = logged = time.monotonic()
    try:
        for done, look in enumerate(track(looks, "Detecting", total), start=1):
            if look.error:
                log.warning("Skipped %s: %s", look.clip.id, look.error)
                folder.record_failure(look.clip, look.error)
            else:
                folder.record(look, detector.decide(look.seen))
            if (now := time.monotonic()) - logged > LOG_EVERY_SECONDS:  # A job's log shows no bar.
                minutes, logged = (now - started) / done * (total - done) / 60, now
                log.info("%d of %d clips done, about %.0f minutes to go.", done, total, minutes)
    except (torch.OutOfMemoryError, MemoryError):
        raise InputError(
            "The detector ran out of memory. Run again with a lower --batch-size to resume."
        ) from None
    except torch.AcceleratorError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The device failed ({cause}). Run again to resume.") from None
