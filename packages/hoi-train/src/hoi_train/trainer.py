"""The training loop: steps, saves, validation and stopping."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext

import torch
from torch import Tensor
from torch.profiler import record_function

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
SECONDS_BETWEEN_READS = 3
"""Metrics wait on the device for this long, or until a save, so that it need not wait for us."""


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
        self._unread: list[dict[str, Tensor | float]] = []
        self._warned: set[str] = set()

    def describe(self) -> str:
        start = f", from step {self.progress.step}" if self.progress.step else ""
        return (
            f"{self.total_steps:,} steps of {self.batches.batch_size} clips out of "
            f"{len(self.data):,}{start}; {self.gradients.flat.numel():,} parameters train on "
            f"{self.ranks.size} x {self.ranks.device.type}."
        )

    def fit(self, run: Run, validate: Validate | None) -> dict[str, float]:
        """Train to the end or to SIGTERM, and return the last step's metrics."""
        options, progress, main = self.options, self.progress, self.ranks.is_main
        steps = range(progress.step + 1, self.total_steps + 1)
        lines: list[dict[str, float]] = []
        report: Report | None
        with (
            _catching_sigterm() as terminated,
            logbook(run, progress.step, self.total_steps) if main else nullcontext() as report,
            closing(self.batches.load(steps)) as loader,
        ):
            saved = read = began = time.monotonic()
            for data in loader:
                waited = time.monotonic() - began
                self.step(data)
                now = time.monotonic()
                self._unread[-1] |= {"seconds": now - began, "data_wait_seconds": waited}
                stop, overdue, stale = self._on_any_rank(
                    terminated.is_set(),
                    0 < 60 * options.save_every_minutes < now - saved,
                    now - read > SECONDS_BETWEEN_READS,
                )
                last = progress.step == self.total_steps
                save = stop or overdue or last or self._due(options.save_every_steps)
                score = validate if last or self._due(options.validate_every_steps) else None
                if save or score or stale:
                    lines, read = self.read_metrics(), now
                    try:
                        if main and score:
                            lines[-1] |= {
                                f"validation/{k}": v for k, v in score(self.model).items()
                            }
                    finally:  # A validation that fails must not cost the step its checkpoint.
                        if report:
                            report(lines)
                        if main and save:
                            run.save(self.model, self.optimiser, progress, options.keep_checkpoints)
                if stop:
                    break
                began = time.monotonic()
                saved = began if save else saved
        self.ranks.wait()
        return lines[-1] if lines else {}

    def step(self, data: StepData) -> None:
        """Take one optimiser step. Only the matcher waits for the device."""
        step, flat = self.progress.step + 1, self.gradients.flat
        clips = self._count_clips(data)
        try:
            terms = self.gradients.compute(data, step)
        except FloatingPointError:
            self.read_metrics()  # An earlier step may be to blame.
            raise _not_finite(step) from None
        with record_function("optimiser"):
            norm = torch.linalg.vector_norm(flat)
            if limit := self.options.clip_gradient:
                flat.mul_((limit / norm).clamp(max=1))
            if clips:
                self.optimiser.step(step)
        self.progress.step = step
        self._unread.append(
            {
                "step": step,
                "loss": self.objective.total(terms),
                **terms,
                "gradient_norm": norm,
                "learning_rate": self.optimiser.learning_rate(step),
                "clips": clips,
                "skipped": self.progress.skipped,
            }
        )

    def read_metrics(self) -> list[dict[str, float]]:
        """Those of the steps since the last call, in one transfer. Raises if one is not finite."""
        unread, self._unread = self._unread, []
        tensors = [v for line in unread for v in line.values() if isinstance(v, Tensor)]
        values = iter(torch.stack(tensors).tolist() if tensors else [])
        lines = [
            {k: next(values) if isinstance(v, Tensor) else v for k, v in line.items()}
            for line in unread
        ]
        for line in lines:
            if not all(map(math.isfinite, line.values())):
                raise _not_finite(int(line["step"]))
        return lines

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
