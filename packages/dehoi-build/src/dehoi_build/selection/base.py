"""The outcome of selection."""

from collections.abc import Sequence
from dataclasses import dataclass

from dehoi_build.prompts import Job
from hoi_data import Clip


@dataclass(frozen=True)
class Selection:
    """What `select_clips` or `select_visor` chose, to be passed to `build`."""

    jobs: Sequence[Job]
    dropped: Sequence[tuple[Clip, str]]
    """The clips that were left out, each with the reason."""
    verbs: Sequence[str] = ()
    """The key of each verb class, where the clips have a taxonomy."""

    def counts(self) -> dict[str, dict[str, int]]:
        """By video, how many clips have their `noun`, have only a `contact`, or are `dropped`."""
        outcomes = [(job.clip, job.basis) for job in self.jobs]
        outcomes += [(clip, "dropped") for clip, _ in self.dropped]
        counts: dict[str, dict[str, int]] = {}
        for clip, outcome in outcomes:
            video = clip.group or clip.video.stem
            counts.setdefault(video, {"noun": 0, "contact": 0, "dropped": 0})[outcome] += 1
        return dict(sorted(counts.items()))
