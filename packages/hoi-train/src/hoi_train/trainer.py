"""The training loop: steps, saves, validation and stopping."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext

import torch

from hoi_data import InputError
from hoi_data.training import TrainingSet
from hoi_model import HOIModel
from hoi_model.building import build
from hoi_model.checkpoint import trainable_parameters
from hoi_model.objective import Objective
from hoi_train.batches import Batches, StepData
from hoi_train.gradients import Gradients
from hoi_train.logbook import Report, logbook
from hoi_train.optimiser import Optimiser
from hoi_train.ranks import Ranks
from hoi_train.run import Progress, Run
from hoi_train.schema import Config

log = logging.getLogger(__name__)

Validate = Callable[[HOIModel], Mapping[str, float]]

CLIPS_BEFORE_JUDGING = 100
"""The share of skipped clips is taken of at least this many, so early bad luck stops nothing."""
MAX_SKIP_MESSAGES = 20


class Trainer:
    def __init__(self, config: Config, data: TrainingSet, ranks: Ranks) -> None:
        self.config, self.options, self.data, self.ranks = config, config.train, data, ranks
        with ranks.main_first():
            torch.manual_seed(self.options.seed)  # Every rank draws the same new weights.
            self.model = build(config.model).to(ranks.device)
        self.model.video.checkpointing = self.options.activation_checkpointing
        if self.options.compile:
            for block in self.model.video.blocks:  # Blocks are alike, so they compile once.
                block.compile()
        self.batches = Batches(data, self.model.spec, config, ranks)
        self.total_steps = (
            self.options.max_steps or self.options.epochs * self.batches.steps_per_epoch
        )
        self.objective = Objective(self.model, config.mask, config.loss)
        self.gradients = Gradients(self.objective, (data.verbs, data.nouns), self.options, ranks)
        self.optimiser = Optimiser(trainable_parameters(self.model), self.options, self.total_steps)
        self.progress = Progress()
        self._warned: set[str] = set()

    def describe(self) -> str:
        start = f", from step {self.progress.step}" if self.progress.step else ""
        return (
            f"{self.total_steps:,} steps of {self.batches.batch_size} clips out of "
            f"{len(self.data):,}{start}; {self.gradients.flat.numel():,} parameters train on "
            f"{self.ranks.size} x {self.ranks.device.type}."
        )

    def fit(self, run: Run, validate: Validate | None) -> dict[str, float]:
        options, progress, main = self.options, self.progress, self.ranks.is_main
        steps = range(progress.step + 1, self.total_steps + 1)
        metrics: dict[str, float] = {}
        report: Report | None
        with (
            _catching_sigterm() as terminated,
            logbook(run, progress.step, self.total_steps) if main else nullcontext() as report,
            closing(self.batches.load(steps)) as loader,
        ):
            saved = began = time.monotonic()
            for data in loader:
                waited = time.monotonic() - began
                metrics = self.step(data)
                now = time.monotonic()
                metrics |= {"seconds": now - began, "data_wait_seconds": waited}
                overdue = 0 < 60 * options.save_every_minutes < now - saved
                stop, overdue = self._on_any_rank(terminated.is_set(), overdue)
                last = progress.step == self.total_steps
                try:
                    if main and validate and (last or self._due(options.validate_every_steps)):
                        metrics |= {f"validation/{k}": v for k, v in validate(self.model).items()}
                finally:  # A validation that fails must not cost the step its checkpoint.
                    if report:
                        report(metrics)
                    if stop or overdue or last or self._due(options.save_every_steps):
                        if main:
                            run.save(self.model, self.optimiser, progress, options.keep_checkpoints)
                        saved = time.monotonic()
                if stop:
                    break
                began = time.monotonic()
        self.ranks.wait()
        return metrics

    def step(self, data: StepData) -> dict[str, float]:
        """Take one optimiser step, unless its loss or its gradient is not finite."""
        step = self.progress.step + 1
        clips = self._count_clips(data)
        try:
            terms = self.gradients.compute(data, step)
        except FloatingPointError:
            raise _not_finite(step) from None
        norm = torch.linalg.vector_norm(self.gradients.flat)
        figures = {"loss": self.objective.total(terms), **terms, "gradient_norm": norm}
        metrics = dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))
        if not all(map(math.isfinite, metrics.values())):
            raise _not_finite(step)
        if (limit := self.options.clip_gradient) and metrics["gradient_norm"] > limit:
            self.gradients.flat.mul_(limit / metrics["gradient_norm"])
        if clips:
            self.optimiser.step(step)
        self.progress.step = step
        return {
            "step": step,
            **metrics,
            "learning_rate": self.optimiser.learning_rate(step),
            "clips": clips,
            "skipped": self.progress.skipped,
        }

    def _count_clips(self, data: StepData) -> int:
        """Count the global batch, and stop if too many clips have been unreadable."""
        for message in data.skipped:
            if message not in self._warned and len(self._warned) < MAX_SKIP_MESSAGES:
                self._warned.add(message)
                log.warning(f"Skipped {message}")
        clips, skipped = self.ranks.totals(len(data.batch), len(data.skipped))
        progress, share = self.progress, self.config.data.max_skipped_share
        progress.clips, progress.skipped = progress.clips + clips, progress.skipped + skipped
        tried = progress.clips + progress.skipped
        if not progress.clips or progress.skipped > share * max(tried, CLIPS_BEFORE_JUDGING):
            raise InputError(
                f"{self.config.data.path}: {progress.skipped} of {tried} clips could not be read, "
                f"over data.max_skipped_share ({share:g}).\nRun hoi check on it to list them."
            )
        return clips

    def _on_any_rank(self, *flags: bool) -> list[bool]:
        return [total > 0 for total in self.ranks.totals(*flags)]

    def _due(self, every: int) -> bool:
        return every > 0 and self.progress.step % every == 0


def _not_finite(step: int) -> InputError:
    return InputError(
        f"The loss or its gradient is not finite at step {step}. Earlier checkpoints are intact.\n"
        "Resume with a lower train.learning_rate. If it recurs at once, move the newest one away."
    )


@contextmanager
def _catching_sigterm() -> Iterator[threading.Event]:
    event = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: event.set())
    try:
        yield event
    finally:
        signal.signal(signal.SIGTERM, previous)
