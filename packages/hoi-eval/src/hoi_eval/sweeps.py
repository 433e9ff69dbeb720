"""Scoring every run in a sweep's folder."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from glob import escape
from pathlib import Path
from typing import Any

from hoi_core.distributed import Ranks
from hoi_core.errors import InputError
from hoi_core.files import StrPath
from hoi_core.progress import track
from hoi_core.run_folder import RunFolder
from hoi_eval.ablations import seed_and_arm
from hoi_eval.evaluation import evaluate_suites
from hoi_eval.planning import ALL
from hoi_eval.results import FILES, Results, results_folder
from hoi_eval.suites import SuiteSource
from hoi_infer.runner import Model

log = logging.getLogger(__name__)


def evaluate_sweep(
    load: Callable[[Path], Model],
    folder: StrPath,
    suites: SuiteSource | Sequence[SuiteSource] = ALL,
    data: StrPath | Mapping[Any, StrPath] | None = None,
    *,
    out: StrPath | None = None,
    **options: Any,
) -> dict[str, Results]:
    """Score each run in `folder`, one at a time. The results are by the names of the runs.

    Args:
        load: From a run's folder to its model, such as `hoi_model.load`.
        out: Gets a folder of results for each run, once all are scored. `write_report` takes it
            whole, and averages over seeds.
        suites: As for `evaluate_suites`, as are `data` and the other keywords.
    """
    folder = Path(folder).expanduser()
    if not (runs := [run.path for run in RunFolder.within(folder)]):
        raise InputError(f"{folder}: holds no run with a checkpoint. Give the folder of a sweep.")
    begun = (path for path in sorted(folder.iterdir()) if RunFolder.of(path))
    if unsaved := [path.name for path in begun if path not in runs]:
        log.warning("Left out, as they have no checkpoint yet: %s.", ", ".join(unsaved))
    if behind := _behind(runs):
        log.warning(
            "These trained for fewer steps than another seed, and a report will still average "
            "them: %s. Resume any that did not stop early by design.",
            ", ".join(behind),
        )
    ranks = Ranks.join() if options.get("shard", True) else Ranks()
    owned = [f"{escape(run.name)}/{name}" for run in runs for name in FILES]
    with ranks.main_enters(results_folder(out, [*FILES, *owned]) if out else nullcontext()):
        scored = {
            run.name: evaluate_suites(
                partial(load, run), suites, data, name=str(run), run=run, **options
            )
            for run in track(runs, "Scoring the sweep", weights=[1] * len(runs))
        }
        for name, results in scored.items() if out else ():
            results.save(Path(out or "", name))
    return scored


def _behind(runs: Sequence[Path]) -> list[str]:
    """The names of those with fewer steps than a run that differs only in its seed."""
    steps = {run: max(RunFolder(run).checkpoints()) for run in runs}
    arms = {run: seed_and_arm(run)[1] or run for run in runs}
    most = {arms[run]: steps[run] for run in sorted(runs, key=steps.__getitem__)}
    return [run.name for run in runs if steps[run] < most[arms[run]]]
