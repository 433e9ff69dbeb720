"""EgoMCQ: a narration, and five Ego4D clips of which one shows it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hoi_data.errors import InputError
from hoi_data.files import read_json

# The scripts of EgoVLP, LaViLa and Helping Hands print these two names the other way round.
KINDS = {1: "inter", 2: "intra"}


@dataclass(frozen=True, slots=True)
class Choice:
    video_uid: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    kind: str
    """`inter` if the choices come from different videos, `intra` if from one."""
    text: str
    choices: tuple[Choice, ...]
    answer: int


def read_questions(path: Path) -> list[Question]:
    """The questions in `egomcq.json`."""
    records = read_json(path)
    if not isinstance(records, dict) or not records:
        raise InputError(f"{path}: is not an object of numbered questions. Give egomcq.json.")
    questions = []
    for name, record in records.items():
        where = f"{path}, question {name}"
        try:
            questions.append(_question(name, record))
        except KeyError as error:
            raise InputError(f"{where}: has no {error}. Download the file again.") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"{where}: is malformed ({error}). Download the file again.") from None
    return questions


def _question(name: str, record: dict[str, Any]) -> Question:
    choices = tuple(_choice(record["choices"][str(i)]) for i in range(len(record["choices"])))
    kind, answer = KINDS.get(int(record["types"])), int(record["answer"])
    if kind is None:
        raise ValueError("its type is neither 1 nor 2")
    if answer not in range(len(choices)):
        raise ValueError("its answer is not one of its choices")
    return Question(name, kind, record["query"]["clip_text"].strip(), choices, answer)


def _choice(record: dict[str, Any]) -> Choice:
    start, end = float(record["clip_start"]), float(record["clip_end"])
    if not math.isfinite(start + end):
        raise ValueError("a time is not a number")
    # A clip is centred on its narration, so one near the start of a video can begin before it.
    return Choice(record["video_uid"].strip(), max(start, 0), max(end, 0))
