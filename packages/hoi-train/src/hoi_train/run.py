"""The run folder: its config, its record, and checkpoints that survive a kill at any moment."""

import json
import logging
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from hoi_data import InputError
from hoi_data.files import check_format_version, read_json, remove_partials, write_json, write_text
from hoi_data.history import RUN_CONFIG, RUN_RECORD, remember
from hoi_data.training import TrainingSet
from hoi_model import checkpoint
from hoi_model.objective import Objective
from hoi_model.runs import VALIDATION, checkpoints
from hoi_model.tensors import read_metadata, read_tensors, write_tensors
from hoi_train.config import RUN_FORMAT_VERSION, flatten, load_config, to_yaml
from hoi_train.optimiser import Optimiser
from hoi_train.parts import Parts
from hoi_train.schema import Config

log = logging.getLogger(__name__)

# Other model keys shape the weights. The base may move, since its digest is checked.
MODEL_KEYS_THAT_MAY_CHANGE = ("model.dropout", "model.base", "model.decoder")


@dataclass
class Progress:
    """How far a run has come. The counts are over all ranks."""

    step: int = 0
    clips: int = 0
    skipped: int = 0


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record, self.config = folder / RUN_RECORD, folder / RUN_CONFIG
        self.metrics, self.checkpoints = folder / "metrics.jsonl", folder / "checkpoints"
        self.validation = folder / VALIDATION

    def is_started(self) -> bool:
        if self.record.exists():
            check_format_version(read_json(self.record), RUN_FORMAT_VERSION, self.record)
        return self.record.exists() and self.config.exists()

    def check_free(self, config: Config, own: Parts, *, resume: bool) -> None:
        """Refuse to overwrite a run, or to resume one with a different model."""
        if resume and self.is_started():
            self._check_parts(own)
            self._check_changes(config)
        elif resume and checkpoints(self.folder):
            lost = self.record if self.config.exists() else self.config
            raise InputError(
                f"{lost}: is missing, so the run cannot go on as it was. Restore it, or begin "
                f"another run from these weights with model.base={self.folder}."
            )
        elif self._holds_work() and not (resume and self.record.exists()):
            advice = "Add --resume to continue it, or choose" if self.record.exists() else "Choose"
            raise InputError(f"{self.folder}: already holds a run. {advice} another folder.")

    def begin(self, config: Config, data: TrainingSet, own: Parts, origin: Path | None) -> None:
        """`origin` is the run that a given model was loaded from."""
        digest = data.digest()
        if self.is_started() and read_json(self.record).get("data_digest") != digest:
            log.info("The clips or labels have changed since this run began.")
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "data": describe_data(config, own),
            "data_digest": digest,
            "synthetic": data.synthetic,
            "clips": len(data),
            "versions": {name: version(name) for name in ("hoi-train", "torch")},
            "verbs": data.verbs,
            "nouns": data.nouns,
            "given_in_python": own.names(),
        }
        for folder in (self.folder, self.checkpoints):
            remove_partials(folder)
        remember(data, self.folder, origin)
        write_json(self.record, record)
        write_text(self.config, to_yaml(config))

    def checkpoint(self, step: int) -> Path:
        return self._file("step", step)

    def save(self, objective: Objective, optimiser: Optimiser, progress: Progress) -> None:
        """The weights are written last, so a step that has them can be resumed."""
        metadata = {"progress": json.dumps(asdict(progress))}
        state = optimiser.state() | objective.state()
        write_tensors(self._file("optimiser", progress.step), state, metadata)
        checkpoint.write(objective.model, self.checkpoint(progress.step))

    def prune(self, keep: int, best: int | None) -> None:
        """Delete all checkpoints but the last `keep` and the best. With 0, delete none."""
        for step in set(list(checkpoints(self.folder))[:-keep]) - {best}:
            self.checkpoint(step).unlink()
        for file in self.checkpoints.glob("optimiser-*.safetensors"):
            if not file.with_name(file.name.replace("optimiser", "step")).exists():
                file.unlink()

    def restore(self, objective: Objective, optimiser: Optimiser) -> Progress:
        """Load the last checkpoint, if there is one."""
        step = max(checkpoints(self.folder), default=0)
        if not step:
            return Progress()
        checkpoint.restore(objective.model, self.checkpoint(step))
        path = self._file("optimiser", step)
        try:
            state, progress = read_tensors(path), json.loads(read_metadata(path)["progress"])
        except (InputError, FileNotFoundError):
            raise InputError(
                f"{path}: is missing or damaged. Restore it, or move "
                f"{self.checkpoint(step).name} away to resume from the checkpoint before."
            ) from None
        for name, tensor in objective.state().items():
            tensor.copy_(state.get(name, tensor))  # A loss that is added on resuming starts new.
        optimiser.restore(state)
        return Progress(**progress)

    def _holds_work(self) -> bool:
        """A run of ours that failed before its first step does not, and may simply start again."""
        if self.is_started() and self.metrics.exists() and not self.metrics.stat().st_size:
            return self.checkpoints.exists()
        return any(p.exists() for p in (self.record, self.config, self.metrics, self.checkpoints))

    def _file(self, kind: str, step: int) -> Path:
        return self.checkpoints / f"{kind}-{step:07d}.safetensors"

    def _check_parts(self, own: Parts) -> None:
        before = read_json(self.record).get("given_in_python", [])
        if missing := [name for name in before if name not in own.names()]:
            raise InputError(
                f"{self.folder}: was given {', '.join(missing)} in Python. "
                "Resume it with the program that began it, and resume=True."
            )

    def _check_changes(self, config: Config) -> None:
        before, now = flatten(load_config(self.config)), flatten(config)
        changes = {
            key: f"{key} from {before.get(key)} to {now.get(key)}"
            for key in now | before
            if before.get(key) != now.get(key)
        }
        for key, change in changes.items():
            shapes_weights = key.startswith("model.") and key not in MODEL_KEYS_THAT_MAY_CHANGE
            if shapes_weights and checkpoints(self.folder):
                raise InputError(f"{self.folder}: cannot change {change} on resuming. Start anew.")
        if changes:
            log.info(f"Resuming with changes: {'; '.join(changes.values())}.")


def describe_data(config: Config, own: Parts) -> str:
    if own.data is not None:
        return f"a {type(own.data).__name__}"
    return config.data.path or "the generated world"
