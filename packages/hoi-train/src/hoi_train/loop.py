"""The training loop: when to step, log, save, validate and stop."""

import logging
import time
from contextlib import closing, nullcontext

from hoi_model.runs import checkpoints
from hoi_train.logbook import Logbook
from hoi_train.preparing import estimate, store_features
from hoi_train.run import Run
from hoi_train.signals import catching_stop_signals
from hoi_train.trainer import Trainer
from hoi_train.validation import Scoreboard, Validate

log = logging.getLogger(__name__)

SECONDS_BETWEEN_READS = 3
"""Metrics wait on the device for this long, or until a save, so that it need not wait for us."""
TIMED_STEPS = (1, 3)
"""The estimate times the steps between these two. The first pays for starting up."""


class Loop:
    """Every rank runs it and takes the same decisions. Only the main one writes and validates."""

    def __init__(self, trainer: Trainer, run: Run, validate: Validate | None) -> None:
        self.trainer, self.run, self.validate = trainer, run, validate
        self.options, self.progress, self.ranks = trainer.options, trainer.progress, trainer.ranks
        self.metrics: dict[str, float] = {}
        """Of the last step taken."""
        self.signal: int | None = None
        """The one that stopped the run."""
        self.scoreboard = Scoreboard(trainer.config.data.validation, self.options.best_metric)
        if validate or self.progress.step >= trainer.total_steps:
            self.scoreboard.restore(run.validation)
            if self.scoreboard.best_step not in checkpoints(run.folder):
                self.scoreboard.scores.clear()

    @property
    def out_of_patience(self) -> bool:
        patience = self.options.patience
        return patience is not None and self.scoreboard.since_improving >= patience

    def fit(self) -> None:
        """Train to the last step, until validation stops improving, or until a signal."""
        trainer, done = self.trainer, self.progress.step
        steps = range(done + 1, trainer.total_steps + 1)
        if not steps or self.out_of_patience:
            return
        estimated = store_features(trainer, len(steps))
        book = Logbook(self.run, done, trainer.total_steps) if self.ranks.is_main else None
        with (
            catching_stop_signals() as signals,
            book or nullcontext(),
            closing(trainer.batches.load(steps)) as loader,
        ):
            self._saved = self._read = began = time.monotonic()
            durations = []
            for data in loader:
                waited = time.monotonic() - began
                trainer.step(data)
                durations.append(time.monotonic() - began)
                trainer.note(seconds=durations[-1], data_wait_seconds=waited)
                if len(durations) == TIMED_STEPS[1] and not estimated and book:
                    timed = durations[TIMED_STEPS[0] :]
                    log.info(estimate(len(steps) * sum(timed) / len(timed)))
                if self._after_step(book, signals):
                    break
                began = time.monotonic()
        self.ranks.wait()

    def _after_step(self, book: Logbook | None, signals: list[int]) -> bool:
        """Log, save and validate, as far as each is due. Returns whether to stop."""
        options, now = self.options, time.monotonic()
        stop, overdue, stale = self._on_any_rank(
            bool(signals),
            0 < 60 * options.save_every_minutes < now - self._saved,
            now - self._read > SECONDS_BETWEEN_READS,
        )
        last = self.progress.step == self.trainer.total_steps
        epochs = options.validate_every_epochs * self.trainer.epoch_steps
        due = self._due(options.validate_every_steps) or self._due(epochs)
        score = self.validate is not None and (last or (due and not stop))
        # Saving comes first, so that a validation that fails or is killed costs no step.
        save = stop or overdue or last or score or self._due(options.save_every_steps)
        if not (save or stale):
            return False
        lines, self._read = self.trainer.read_metrics(), now
        self.metrics = lines[-1]
        if book:
            book.add(lines)
            if stop:
                log.info(f"Asked to stop. Saving step {self.progress.step:,}.")
            if save:
                self._save(book, score)
        self._saved = time.monotonic() if save else self._saved
        if stop and not last:
            self.signal = max(self.ranks.from_each(max(signals, default=0)))
        if score:
            self.scoreboard = self.ranks.from_main(self.scoreboard)
        return stop or self.out_of_patience

    def _save(self, book: Logbook, score: bool) -> None:
        model = self.trainer.model
        self.run.save(model, self.trainer.optimiser, self.progress)
        if score and self.validate:
            figures = self.validate(model)
            named = {f"validation/{name}": value for name, value in figures.items()}
            book.amend(self.metrics, named)
            self.metrics |= named
            self.scoreboard.add(self.progress.step, figures)
        self.scoreboard.write(self.run.validation)
        self.run.prune(self.options.keep_checkpoints, self.scoreboard.best_step)

    def _on_any_rank(self, *flags: bool) -> list[bool]:
        return [total > 0 for total in self.ranks.totals(*flags)]

    def _due(self, every: int) -> bool:
        return every > 0 and self.progress.step % every == 0
