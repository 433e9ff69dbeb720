"""Starting or resuming a run."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hoi_data import InputError, World
from hoi_data.files import StrPath, locked
from hoi_data.training import TrainingSet, WorldSet, open_training_set
from hoi_data.training.checking import box_advice
from hoi_model.loading import resolve
from hoi_train.config import load_config, with_earlier_recipe
from hoi_train.loop import Loop
from hoi_train.ranks import Ranks
from hoi_train.run import Run
from hoi_train.schema import Config, DataOptions
from hoi_train.trainer import Trainer
from hoi_train.validation import Validate

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    run: Path
    step: int
    finished: bool
    """False if Ctrl-C or SIGTERM stopped the run early. It has saved, and can be resumed."""
    skipped: int
    synthetic: bool
    metrics: dict[str, float]
    """Of the last step that this call took."""
    best_step: int | None = None
    """The step that validated best. The run stands for its checkpoint."""
    signal: int | None = None
    """The number of the signal that stopped the run."""


def train(
    config: Config, out: StrPath, *, resume: bool = False, validate: Validate | None = None
) -> Outcome:
    """Train into the run folder `out`. Under `torchrun`, call it on every rank.

    With `resume`, continue from its last checkpoint, or start if it has none. `validate` is
    called on the main rank with the model, and its figures are logged with the step's. The one
    that `train.best_metric` names chooses the checkpoint that the run then stands for.
    """
    ranks = Ranks.join(config.train.device)
    run, config = Run(Path(ranks.from_main(out))), _with_absolute_paths(config)
    if config.train.patience and not (validate and config.train.best_metric):
        raise InputError("train.patience needs a figure to watch. Add --validate.")
    data = open_data(config.data)
    with _held(run, ranks):
        if resume and run.is_started():
            config = with_earlier_recipe(config, load_config(run.config))
        run.check_free(config, resume=resume)
        trainer = Trainer(config, data, ranks)
        trainer.progress = run.restore(trainer.model, trainer.optimiser)
        loop = Loop(trainer, run, validate)
        ranks.wait()
        if ranks.is_main:
            run.begin(config, data)
            log.info(trainer.describe())
            if not config.model.probe and (advice := box_advice(data, trainer.batches.sampling)):
                log.warning(advice)
        loop.fit()
    return Outcome(
        run=run.folder,
        step=trainer.progress.step,
        finished=loop.signal is None,
        skipped=trainer.progress.skipped,
        synthetic=trainer.data.synthetic,
        metrics=loop.metrics,
        best_step=loop.scoreboard.best_step,
        signal=loop.signal,
    )


@contextmanager
def _held(run: Run, ranks: Ranks) -> Iterator[None]:
    """The main rank holds the folder for all. If it cannot, every rank raises."""
    existed, refusal = run.folder.exists(), None
    with ExitStack() as stack:
        try:
            if ranks.is_main:
                stack.enter_context(locked(run.folder))
        except InputError as error:
            refusal = error
        if refusal := ranks.from_main(refusal):
            raise refusal
        try:
            yield
        finally:
            if ranks.is_main and not existed:
                with suppress(OSError):  # Only a run that was refused leaves it empty.
                    run.folder.rmdir()


def open_data(options: DataOptions) -> TrainingSet:
    if options.path is None:
        return WorldSet(World(count=options.world_clips, shortcuts=options.world_shortcuts))
    return open_training_set(
        options.path, verb_taxonomy=options.verb_taxonomy, noun_taxonomy=options.noun_taxonomy
    )


def _with_absolute_paths(config: Config) -> Config:
    """So that the saved config can be resumed from any folder."""
    data = {
        name: str(Path(path).expanduser().absolute())
        for name in ("path", "verb_taxonomy", "noun_taxonomy")
        if (path := getattr(config.data, name))
    }
    model = {
        name: resolve(source)
        for name in ("base", "decoder")
        if (source := getattr(config.model, name))
    }
    return replace(
        config,
        data=replace(config.data, **data),  # type: ignore[arg-type]
        model=replace(config.model, **model),  # type: ignore[arg-type]
    )
