"""Starting or resuming a run."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from hoi_data import World
from hoi_data.files import StrPath
from hoi_data.training import TrainingSet, WorldSet, open_training_set
from hoi_model.checkpoint import resolve
from hoi_train.ranks import Ranks
from hoi_train.run import Run
from hoi_train.schema import Config, DataOptions
from hoi_train.trainer import Trainer, Validate

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    run: Path
    step: int
    finished: bool
    """False if SIGTERM stopped the run early. It has saved, and can be resumed."""
    skipped: int
    synthetic: bool
    metrics: dict[str, float]
    """Of the last step that this call took."""


def train(
    config: Config, out: StrPath, *, resume: bool = False, validate: Validate | None = None
) -> Outcome:
    """Train into the run folder `out`. Under `torchrun`, call it on every rank.

    With `resume`, continue from its last checkpoint, or start if it has none. `validate` is
    called on the main rank with the model, and its figures are logged with the step's.
    """
    ranks = Ranks.join(config.train.device)
    run, config = Run(Path(ranks.from_main(out))), _with_absolute_paths(config)
    run.check_free(config, resume=resume)
    trainer = Trainer(config, open_data(config.data), ranks)
    trainer.progress = run.restore(trainer.model, trainer.optimiser)
    ranks.wait()
    if ranks.is_main:
        run.begin(config, trainer.data)
        log.info(trainer.describe())
    metrics = trainer.fit(run, validate)
    return Outcome(
        run=run.folder,
        step=trainer.progress.step,
        finished=trainer.progress.step >= trainer.total_steps,
        skipped=trainer.progress.skipped,
        synthetic=trainer.data.synthetic,
        metrics=metrics,
    )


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
