"""What each step reports: `metrics.jsonl`, TensorBoard, and a progress bar or log lines."""

import json
import logging
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from hoi_data.files import naming, write_text
from hoi_data.progress import progress_bar
from hoi_train.run import Run

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30


class Logbook(ExitStack):
    """Open it with `with`. Steps after `done`, which were lost to a kill, are dropped."""

    def __init__(self, run: Run, done: int, total: int) -> None:
        super().__init__()
        self._run, self._done, self._total = run, done, total
        self._last_line, self._printed = 0, time.monotonic()

    def __enter__(self) -> Self:
        _forget_after(self._run.metrics, self._done)
        board = SummaryWriter(str(self._run.folder / "tensorboard"), purge_step=self._done + 1)
        self._board, self._bar = self.enter_context(board), self.enter_context(progress_bar())
        self._file = self.enter_context(self._run.metrics.open("a", buffering=1))
        self._task = self._bar.add_task("Training", total=self._total, completed=self._done)
        return self

    def add(self, steps: Sequence[Mapping[str, float]]) -> None:
        for metrics in steps:
            self._write(metrics, metrics)
        step, loss = int(metrics["step"]), metrics["loss"]
        self._bar.update(self._task, completed=step, description=f"Loss {loss:.3f}")
        if self._bar.disable and time.monotonic() - self._printed > SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            log.info(f"Step {step} of {self._total}: loss {loss:.3f}")

    def amend(self, metrics: Mapping[str, float], more: Mapping[str, float]) -> None:
        """Add to the line of the last step, whose `metrics` these are."""
        self._file.truncate(self._last_line)
        self._write({**metrics, **more}, more)

    def _write(self, line: Mapping[str, float], scalars: Mapping[str, float]) -> None:
        self._last_line = self._file.seek(0, os.SEEK_END)
        with naming(self._run.metrics):
            self._file.write(json.dumps(line) + "\n")
        for name in scalars.keys() - {"step"}:
            self._board.add_scalar(name, scalars[name], int(line["step"]))


def _forget_after(path: Path, step: int) -> None:
    if path.exists():
        lines = path.read_text().splitlines(keepends=True)
        whole = (line for line in lines if line.endswith("}\n"))
        write_text(path, "".join(line for line in whole if json.loads(line)["step"] <= step))
