"""SAM 2 at the size that it was trained at, and at the builder's."""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, Setup, durations, interleave, ratios
from dehoi_build import Settings
from dehoi_build.prompts import Target
from dehoi_build.settings import SAM2_SIZE
from dehoi_build.spool import Spool
from dehoi_build.tracking import Tracker

FRAMES, TARGETS = 8, 3
PARTS = ("vision_encoder", "memory_attention", "memory_encoder", "mask_decoder")


def tracking(setup: Setup) -> Iterator[Figure]:
    """Tracking two hands and an object with the released SAM 2, a frame"""
    # What the frames show does not change the work.
    frames = Spool(
        None, np.random.default_rng(0).integers(256, size=(FRAMES, 256, 456, 3), dtype=np.uint8)
    )
    boxes = [(0.3 * n, 0.2, 0.3 * n + 0.25, 0.8) for n in range(TARGETS)]
    targets = [Target(kind="hand", name=str(box), boxes={0: box}) for box in boxes]
    trackers = {
        f"At {size}": Tracker(Settings.sam2, setup.device, size) for size in (1024, SAM2_SIZE)
    }
    spent = {name: _timed_parts(tracker) for name, tracker in trackers.items()}
    rivals = {
        name: lambda t=tracker: t.track(frames, targets) for name, tracker in trackers.items()
    }
    times = interleave(rivals, setup)
    yield from durations(times, per=FRAMES)
    for name, parts in spent.items():
        for part, seconds in parts.most_common():
            yield Figure(f"{name}: {part}", [100 * seconds / parts.total()], "%")
    yield Figure("Speed", ratios(*times.values()), "times", ("≥", 3))


def _timed_parts(tracker: Tracker) -> Counter[str]:
    """Gains each network's seconds as the tracker runs."""
    spent: Counter[str] = Counter()
    for name in PARTS:
        part = getattr(tracker.sam2.model, name)
        part.register_forward_pre_hook(lambda *_, n=name: spent.subtract({n: time.perf_counter()}))
        part.register_forward_hook(lambda *_, n=name: spent.update({n: time.perf_counter()}))
    return spent
