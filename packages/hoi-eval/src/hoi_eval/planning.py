"""Which suites to run on which data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hoi_data import InputError
from hoi_eval.suites import SUITES, check_suite, open_suite
from hoi_eval.suites.base import MissingData, Options, Suite

ALL = "all"
SAME_DATA = {"ek-mir-unseen": "ek-mir"}


@dataclass(frozen=True)
class Plan:
    suites: dict[str, Suite] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    """What each of the other suites needs."""


def plan(
    names: Sequence[str], shared: Path | None, own: Mapping[str, Path], options: Options
) -> Plan:
    """Open each suite on its `own` data or else on the `shared` data.

    A suite that is named, or given its own data, must open. Under `all`, the others are passed
    over if their data is missing.
    """
    for name in [*(name for name in names if name != ALL), *own]:
        check_suite(name)
    if ALL not in names and (unused := own.keys() - {*names, *map(SAME_DATA.get, names)}):
        raise InputError(f"{min(unused)} has data but is not to be run. Add --suite {min(unused)}.")
    if shared and not shared.exists():
        raise InputError(f"{shared}: does not exist. Check the path.")
    planned = Plan()
    for name in SUITES if ALL in names else dict.fromkeys(names):
        data = own.get(name) or own.get(SAME_DATA.get(name, name)) or shared
        required = name in names or name in own
        if required and data is None:
            raise no_data(name)
        # Under `all`, a file that is not given to one suite is a clip manifest.
        if data is None or (data.is_file() and not required and name != "clips"):
            planned.not_run[name] = SUITES[name].needs
            continue
        try:
            planned.suites[name] = open_suite(name, data, options)
        except MissingData as error:
            if required:
                raise
            planned.not_run[name] = error.needs
    if not planned.suites:
        raise InputError(
            f"{shared}: holds no suite's data. Name a suite with --suite to see what it needs."
        )
    check_texts_are_used(planned.suites, options)
    return planned


def check_texts_are_used(suites: Collection[str], options: Options) -> None:
    if options.texts and "clips" not in suites:
        raise InputError("Only the suite clips ranks given texts. Run it, or leave them out.")


def no_data(name: str) -> InputError:
    check_suite(name)
    return InputError(f"The suite {name} needs {SUITES[name].needs}. Give it with --data.")
