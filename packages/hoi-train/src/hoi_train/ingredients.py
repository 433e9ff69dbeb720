"""What a run's weights come from, so that resuming notices when any of it has changed."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from hoi_core.hashing import hash_of
from hoi_core.identity import content_digest, footage_digest
from hoi_core.plugins import code_digest
from hoi_data.training import TrainingSet
from hoi_model.training import Objective

MAX_LABELS, MAX_FILES = 100_000, 2000
"""Of more clips than these, an even sample is looked at."""
SETTINGS = (
    *("mask.", "loss.", "model.dropout", "train.batch_size", "train.learning_rate", "train.seed"),
    *("train.schedule", "train.warmup_steps", "train.weight_decay", "train.clip_gradient"),
    *("data.hard_negatives", "data.max_objects", "data.max_nouns", "data.max_cue_gap"),
    *("data.box_", "data.world_", "data.crop_scale", "data.flip", "data.jitter"),
    "data.time_reversal",
)
"""How the config keys begin that change what a step learns."""
NOT_THE_USERS = ("builtins", "torch", "hoi_data", "hoi_encoder", "hoi_mask", "hoi_model")


def ingredients(data: TrainingSet, objective: Objective) -> dict[str, str]:
    """A digest of each, by what a message calls it. None changes when files are moved."""
    labels = data.table.take(list(_some(len(data), MAX_LABELS))).to_pydict()
    found = {"the labels": hash_of(len(data), data.verbs, data.nouns, labels)}
    clips, footage, cues = data.as_clips(), cache(footage_digest), cache(content_digest)
    if chosen := [clips[index] for index in _some(len(clips), MAX_FILES)]:
        found["the footage"] = hash_of([(footage(c.video), c.start, c.end) for c in chosen])
        found["the boxes"] = hash_of([clip.cues and cues(clip.cues) for clip in chosen])
    return found | {f"the code of {part}": _digest(code) for part, code in _code(data, objective)}


def _some(count: int, most: int) -> Sequence[int]:
    return range(0, count, count // most + 1)


def _code(data: TrainingSet, objective: Objective) -> Iterator[tuple[str, Any]]:
    """The user's own. Ours changes with the release, which a run records too."""
    masks = objective.strategy if isinstance(objective.strategy, Mapping) else [objective.strategy]
    parts: dict[str, Any] = {"the data": data, "the tower": objective.model.video}
    parts |= {f"mask strategy {number}": mask for number, mask in enumerate(masks, 1)}
    parts |= {f"the loss {name}": loss.function for name, loss in objective.losses.items()}
    for part, given in parts.items():
        code = getattr(given, "func", given)
        named = code if hasattr(code, "__qualname__") else type(code)
        if str(named.__module__).partition(".")[0] not in NOT_THE_USERS:
            yield part, named


def _digest(code: Any) -> str:
    if code.__module__ != "__main__":
        return code_digest(code)
    with suppress(OSError, TypeError):  # The rest of a script changes for reasons of its own.
        return hash_of(inspect.getsource(code))
    return hash_of(code.__qualname__)
