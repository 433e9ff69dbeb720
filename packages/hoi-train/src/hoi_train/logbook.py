"""What each step reports: `metrics.jsonl`, TensorBoard, and a progress bar or log lines."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from hoi_data.files import write_text
from hoi_data.progress import progress_bar
from hoi_train.run import Run

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30

Report = Callable[[Sequence[Mapping[str, float]]], None]


@contextmanager
def logbook(run: Run, done: int, total: int) -> Iterator[Report]:
    """Yield a function that records steps. Steps after `done`, lost to a kill, are dropped."""
    _forget_after(run.metrics, done)
    last_line = time.monotonic()
    with (
        run.metrics.open("a", buffering=1) as lines,
        SummaryWriter(str(run.folder / "tensorboard"), purge_step=done + 1) as board,
        progress_bar() as bar,
    ):
        task = bar.add_task("Training", total=total, completed=done)

        def report(steps: Sequence[Mapping[str, float]]) -> None:
            nonlocal last_line
            for metrics in steps:
                step = int(metrics["step"])
                lines.write(json.dumps(metrics) + "\n")
                for name in metrics.keys() - {"step"}:
                    board.add_scalar(name, metrics[name], step)
            bar.update(task, completed=step, description=f"Loss {metrics['loss']:.3f}")
            if bar.disable and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info(f"Step {step} of {total}: loss {metrics['loss']:.3f}")

        yield report


def _forget_after(path: Path, step: int) -> None:
    if path.exists():
        lines = path.read_text().splitlines(keepends=True)
        whole = (line for line in lines if line.endswith("}\n"))
        write_text(path, "".join(line for line in whole if json.loads(line)["step"] <= step))
