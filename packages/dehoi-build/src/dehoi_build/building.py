"""The build: every clip that is due, one after another, and then the listings."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import torch

from dehoi_build.clip import ClipBuilder
from dehoi_build.errors import ModelError
from dehoi_build.inpainting.base import Inpainter
from dehoi_build.inpainting.flow import FlowInpainter
from dehoi_build.prompts import Job
from dehoi_build.selection import Selection
from dehoi_build.settings import Settings
from dehoi_build.testbed import Testbed
from dehoi_build.tracking import Tracker
from dehoi_build.workers import worker_share
from hoi_data import InputError
from hoi_data.devices import choose_device
from hoi_data.files import StrPath
from hoi_data.progress import track
from hoi_data.video import check_decoder

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 120


def build(
    selection: Selection,
    out: StrPath,
    settings: Settings,
    *,
    propainter_weights: StrPath | None = None,
    device: str = "auto",
    decoder: str = "pyav",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Build or resume the testbed in `out`, and return what its `testbed.json` holds.

    Under `torchrun` or in a Slurm array each process builds its share, and `complete` is false
    for those that end before the last. A clip that fails is listed in `dropped`, and tried again
    by the next call. `propainter_weights` is a folder with the three released files. `overwrite`
    allows rebuilding finished clips whose input has changed.
    """
    check_decoder(decoder)
    hardware, testbed = choose_device(device), Testbed(Path(out), selection, settings)
    if not selection.jobs:
        raise _nothing_built([reason for _, reason in selection.dropped])
    testbed.check(overwrite=overwrite)
    share = selection.jobs[worker_share()]
    due = [job for job in share if testbed.is_due(job, overwrite=overwrite)]
    if len(due) < len(share):
        log.info("%d of %d clips are already built.", len(share) - len(due), len(share))
    if due:
        builder = ClipBuilder(
            settings=settings,
            tracker=Tracker(settings.sam2, hardware),
            inpainter=_inpainter(settings.inpainter, propainter_weights, hardware),
            decoder=decoder,
        )
        testbed.start()
        _build_each(due, builder, testbed)
    record = testbed.finish()
    if record["complete"] and not record["clips"]:
        raise _nothing_built(
            [item["reason"] for item in record["dropped"][len(selection.dropped) :]]
        )
    return record


def _inpainter(name: str, weights: StrPath | None, device: torch.device) -> Inpainter:
    if name == "flow":
        return FlowInpainter()
    from dehoi_build.inpainting.propainter import ProPainter  # torchvision is slow to import.

    if weights:
        return ProPainter.load(Path(weights), device)
    try:
        return ProPainter.load(None, device)
    except InputError as error:
        raise InputError(
            f"{str(error).splitlines()[0]}\nGive --propainter-weights a folder with ProPainter's "
            "three files, or use --inpainter flow, which needs none."
        ) from None


def _build_each(jobs: Sequence[Job], builder: ClipBuilder, testbed: Testbed) -> None:
    logged = time.monotonic()
    for done, job in enumerate(track(jobs, "Building clips"), start=1):
        testbed.record_clip(job, _attempt(builder, job, testbed))
        if time.monotonic() - logged > LOG_EVERY_SECONDS:  # A batch job's log shows no bar.
            log.info("%d of %d clips done.", done, len(jobs))
            logged = time.monotonic()


def _attempt(builder: ClipBuilder, job: Job, testbed: Testbed) -> dict[str, Any]:
    files = testbed.clear_clip(job)
    try:
        return builder.build(job, files)
    except ModelError:
        raise
    except InputError as error:
        reason = str(error)
    except (torch.OutOfMemoryError, MemoryError):
        reason = f"{job.clip.video}: ran out of memory. Lower --short-side."
    except (RuntimeError, cv2.error) as error:
        reason = f"{job.clip.video}: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
    files.clear()
    log.warning("Dropped %s: %s", job.clip.id, reason)
    return {"reason": reason}


def _nothing_built(reasons: list[str]) -> InputError:
    first = f" The first of {len(reasons)} reasons:\n{reasons[0]}" if reasons else ""
    return InputError(f"No clip could be built.{first}")
