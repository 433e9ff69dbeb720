"""What a run was trained on: its texts to rank, and its footage to keep out of tests."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from hoi_data.datasets.egoclip import NOUN_CLASSES, VERB_CLASSES
from hoi_data.errors import InputError
from hoi_data.files import StrPath, read_json, read_text
from hoi_data.training import TrainingSet, WorldSet, open_training_set
from hoi_data.training.seen import RECORD, Seen
from hoi_data.training.summarising import seen_in
from hoi_data.training.tags import TaggedSet
from hoi_data.world import World

RUN_RECORD, RUN_CONFIG = "run.json", "config.yaml"
MAX_RANKED_TEXTS = 5000


def remember(data: TrainingSet, run: Path, origin: Path | None = None) -> None:
    """Add `data` to the history of a run that begins or resumes.

    `origin` is a model that it starts from, but that its config does not name.

    Call it before `run.json` and `config.yaml` are written again: of a run that has no history
    yet, only they say what it has seen so far.
    """
    seen = seen_in(data) | (read_history(origin) if origin else Seen())
    if isinstance(data, TaggedSet) and data.noun_words:
        seen |= Seen(noun_tags=("filtered",))
    if any(run.glob("checkpoints/*.safetensors")):  # Otherwise nothing learnt earlier was kept.
        seen |= _own_history(run)
    seen.write(run)


def find_run(model: StrPath) -> Path | None:
    """The run that `model` is, or that holds it as a checkpoint."""
    path = Path(model).expanduser()
    places = [path]
    if path.is_file():
        folders = path.absolute().parent, path.resolve().parent
        places = [folder.parent for folder in folders if folder.name == "checkpoints"]
    return next((place for place in places if (place / RUN_RECORD).is_file()), None)


def run_texts(model: StrPath) -> tuple[str, ...]:
    """The texts that a run, or a checkpoint in one, was trained on: at most the 5,000 commonest.

    Empty for any other model, and for a run from which they cannot be recovered.
    """
    run = find_run(model)
    return _own_history(run).texts[:MAX_RANKED_TEXTS] if run else ()


def read_history(model: StrPath) -> Seen:
    """All that a run, or a checkpoint in one, has seen, with the runs that it was tuned from."""
    seen, visited = Seen(), set()
    source = Path(model)
    while (run := find_run(source)) and run.resolve() not in visited:
        visited.add(run.resolve())
        seen |= _own_history(run)
        if not (config := _config(run)):
            return seen | Seen.not_known(f"{run / RUN_CONFIG}, which names its base, is unreadable")
        source = Path(config["model"].get("base") or "")
        # A name, or someone else's weights: what those were pretrained on is beyond us.
        if not source.is_absolute() or source.suffix != ".safetensors":
            return seen
    return seen if run else seen | Seen.not_known(f"{source} is not in a run folder")


def read_recipe(model: StrPath) -> dict[str, Any]:
    """The config of a run, or of a checkpoint in one, by dotted key. Empty for any other model."""
    return dict(leaves(_config(run))) if (run := find_run(model)) else {}


def leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested config, by its dotted key."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _own_history(run: Path) -> Seen:
    seen = _own_data(run)
    with suppress(InputError):
        record = read_json(run / RUN_RECORD)
        sizes = [len(record.get(kind, ())) for kind in ("verbs", "nouns")]
        # In version 0.1.0, runs took EgoClip's tags as they are, and did not say so.
        if sizes == [VERB_CLASSES, NOUN_CLASSES] and not _says_how_tags_were_used(run):
            return replace(seen, noun_tags=("raw",))
    return seen


def _says_how_tags_were_used(run: Path) -> bool:
    return (run / RECORD).exists() and "noun_tags" in read_json(run / RECORD)


def _own_data(run: Path) -> Seen:
    if (run / RECORD).exists():
        return Seen.read(run)
    try:
        digest = read_json(run / RUN_RECORD).get("data_digest")
        options = _config(run).get("data")
        data = _open(options) if options else None
    except InputError:
        data = None
    if data is None or data.digest() != digest:
        return Seen.not_known(f"{run} keeps no history, and its data is gone or has changed")
    seen = seen_in(data)
    if seen.worlds or seen.unknown or len(seen.footage.keys):
        return seen
    return replace(seen, unknown=(f"{run} keeps no history, and its videos are gone",))


def _config(run: Path) -> dict[str, Any]:
    """Empty if it cannot be read."""
    try:
        config = yaml.safe_load(read_text(run / RUN_CONFIG))
    except (InputError, yaml.YAMLError):
        return {}
    return config if isinstance(config, dict) and isinstance(config.get("model"), dict) else {}


def _open(options: dict[str, Any]) -> TrainingSet:
    if not options["path"]:
        return WorldSet(World(count=options["world_clips"], shortcuts=options["world_shortcuts"]))
    taxonomies = {name: options[name] for name in ("verb_taxonomy", "noun_taxonomy")}
    return open_training_set(options["path"], **taxonomies)
