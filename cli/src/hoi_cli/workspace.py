"""Where commands put their output, and find each other's, when no path is given."""

from datetime import datetime
from itertools import count
from pathlib import Path

RUNS = Path("runs")
TESTBEDS = Path("testbeds")
RESULTS = Path("results")
PROFILES = Path("profiles")
PREDICTIONS = Path("predictions")


def new_folder(parent: Path, label: str) -> Path:
    """A path in `parent`, named by the time, that does not exist yet."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    paths = (parent / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(path for path in paths if not path.exists())


def check_empty(folder: Path) -> None:
    from hoi_data import InputError

    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"{folder}: is not empty. Choose another folder.")


def newest(parent: Path, marker: str) -> Path | None:
    """The folder in `parent` that most recently wrote a file matching the pattern `marker`."""
    files = list(parent.glob(f"*/{marker}"))
    if not files:
        return None
    latest = max(files, key=lambda file: file.stat().st_mtime_ns)
    return parent / latest.relative_to(parent).parts[0]


def newest_run() -> Path | None:
    return newest(RUNS, "checkpoints/step-*.safetensors")


def newest_testbed() -> Path | None:
    return newest(TESTBEDS, "original.csv")
