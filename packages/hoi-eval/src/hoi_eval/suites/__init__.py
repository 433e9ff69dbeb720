"""The suites, by name."""

from pathlib import Path

from hoi_data import InputError
from hoi_eval.suites.base import Options, Suite
from hoi_eval.suites.clips import Clips
from hoi_eval.suites.dehoi import Dehoi
from hoi_eval.suites.droid import Droid
from hoi_eval.suites.egomcq import EgoMcq
from hoi_eval.suites.ek_mir import EkMir, EkMirUnseen
from hoi_eval.suites.status import Status

SUITES: dict[str, type[Suite]] = {
    "clips": Clips,
    "dehoi": Dehoi,
    "status": Status,
    "droid": Droid,
    "egomcq": EgoMcq,
    "ek-mir": EkMir,
    "ek-mir-unseen": EkMirUnseen,
}


def check_suite(name: str) -> None:
    if name not in SUITES:
        raise InputError(f"Unknown suite {name!r}. Choose from {', '.join(SUITES)}.")


def open_suite(name: str, data: Path, options: Options) -> Suite:
    check_suite(name)
    return SUITES[name](data, options)
