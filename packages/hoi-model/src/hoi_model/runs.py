"""Which checkpoints a run folder holds, and which of them stands for the run."""

import json
from pathlib import Path

from hoi_data import InputError
from hoi_data.files import read_json

VALIDATION = "validation.json"
"""Written by a run that validates. Its `best_step` names the checkpoint to use."""


def checkpoints(run: Path) -> dict[int, Path]:
    """A run's checkpoints by step, oldest first."""
    files = (run / "checkpoints").glob("step-*.safetensors")
    steps = {int(file.stem[5:]): file for file in files if file.stem[5:].isdecimal()}
    return dict(sorted(steps.items()))


def default_checkpoint(run: Path) -> Path:
    """The one that validated best, or without validation the last."""
    if not (found := checkpoints(run)):
        raise InputError(f"{run}: has no checkpoint. Give a run that has saved one.")
    if not (run / VALIDATION).exists():
        return found[max(found)]
    record = read_json(run / VALIDATION)
    if (best := record.get("best_step") if isinstance(record, dict) else None) not in list(found):
        raise InputError(
            f"{run}: its best checkpoint, of step {best}, is gone. Restore it, or name a file "
            f"such as {found[max(found)]}."
        )
    return found[best]


def logged_no_box(checkpoint: Path) -> bool:
    """Whether the run around a checkpoint logged steps, and a box loss in none of them."""
    metrics = checkpoint.parent.parent / "metrics.jsonl"
    if checkpoint.parent.name != "checkpoints" or not metrics.exists():
        return False
    lines = [line for line in metrics.read_text().splitlines() if line.endswith("}")]
    return bool(lines) and not any(json.loads(line).get("box") for line in lines)
