"""STATUS Bench: pairs of images of an object, before and after its state changes."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hoi_data.errors import InputError
from hoi_data.files import read_json
from hoi_data.images import IMAGE_SUFFIXES


@dataclass(frozen=True)
class State:
    caption: str
    image: str
    """The image's name, without an extension."""
    frame: int
    """Its number in the Ego4D video, from 0."""


@dataclass(frozen=True)
class Pair:
    id: str
    video_uid: str
    states: tuple[State, State]
    """Before and after. One pair has them the other way round in its video, so never sort them."""
    changes: tuple[str, ...]
    """Candidate descriptions of the change. The file's first version has none."""
    answer: int


def read_pairs(path: Path) -> list[Pair]:
    """The pairs in any of the three versions of `STATUS_Bench.json`."""
    records = read_json(path)
    if not isinstance(records, list) or not records:
        raise InputError(f"{path}: is not a list of pairs. Give STATUS_Bench.json.")
    pairs: dict[str, Pair] = {}
    for position, record in enumerate(records):
        where = f"{path}, item {position}"
        try:
            pair = _pair(record)
        except KeyError as error:
            raise InputError(f"{where}: has no {error}. Download the file again.") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"{where}: is malformed ({error}). Download the file again.") from None
        if pairs.setdefault(pair.id, pair) is not pair:
            raise InputError(f"{where}: repeats the id {pair.id}. Remove one.")
    return list(pairs.values())


def find_images(folder: Path, names: Collection[str]) -> dict[str, Path]:
    """The images in `folder` that have one of these names, whatever their format."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {f.stem: f for f in files if f.stem in names and f.suffix.lower() in IMAGE_SUFFIXES}


def _pair(record: dict[str, Any]) -> Pair:
    changes: tuple[str, ...] = ()
    answer = 0
    if (change := record.get("diff_cap")) is not None:
        changes, answer = tuple(text.strip() for text in change["captions"]), int(change["answer"])
        if not isinstance(change["captions"], list) or answer not in range(len(changes)):
            raise ValueError("its answer is not one of its captions")
    states = _state(record, 0), _state(record, 1)
    return Pair(str(record["id"]), record["video_id"].strip(), states, changes, answer)


def _state(record: dict[str, Any], side: int) -> State:
    image = record.get(f"img_{side}") or record[f"image_{side}"]
    caption, frame = record[f"caption_{side}"].strip(), int(record[f"frame_{side}"])
    if frame < 0 or not caption:
        raise ValueError(f"frame_{side} is negative, or caption_{side} is empty")
    return State(caption, image.removesuffix(".png"), frame)
