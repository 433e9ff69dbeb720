"""The suites, by name."""

from pathlib import Path

from hoi_data import InputError
from hoi_eval.suites.base import Options, Suite
from hoi_eval.suites.clips import Clips

SUITES: dict[str, type[Suite]] = {
    "clips": Clips,
}


def check_suite(name: str) -> None:
    if name not in SUITES:
        raise InputError(f"Unknown suite {name!r}. Choose from {', '.join(SUITES)}.")


def open_suite(name: str, data: Path, options: Options) -> Suite:
    check_suite(name)
    return SUITES[name](data, options)
