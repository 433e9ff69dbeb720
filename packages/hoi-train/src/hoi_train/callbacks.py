"""Code that follows a run. Our own logs are callbacks too."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hoi_model import HOIModel
from hoi_train.schema import Config


@dataclass(kw_only=True)
class Training:
    """A run under way, as its callbacks see it."""

    folder: Path
    config: Config
    model: HOIModel
    step: int
    """The last one taken. At the start it is 0, or the step that the run resumes from."""
    total_steps: int
    rank: int
    status: Literal["running", "finished", "interrupted", "failed"] = "running"
    stopping: bool = False

    def stop(self) -> None:
        """Finish early on every rank, after at most one more step. The run validates and saves."""
        self.stopping = True


class Callback:
    """Subclass it, and override the methods that you need."""

    every_rank = False
    """Otherwise only the main rank calls it. One that changes weights must run on all."""

    def on_start(self, training: Training) -> None:
        """Before the first step, and again whenever the run resumes."""

    def on_step(self, training: Training) -> None:
        """Just after the weights changed."""

    def on_metrics(self, training: Training, metrics: Mapping[str, float]) -> None:
        """Once for each step, in order, and up to a few seconds late: `metrics["step"]` says which.

        Reading them at once would make a GPU wait at every step.
        """

    def on_save(self, training: Training, checkpoint: Path) -> None:
        """After a checkpoint is written, and before older ones are deleted."""

    def on_validation(self, training: Training, figures: Mapping[str, float]) -> None:
        """`figures` are of `training.step`, and named as in the log: `validation/top1`."""

    def on_end(self, training: Training) -> None:
        """However the run ends. `training.status` says how."""
