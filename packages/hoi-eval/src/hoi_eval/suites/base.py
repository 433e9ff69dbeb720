"""What the suites have in common: their options, and how they find their files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hoi_data import Clip, InputError
from hoi_data.limits import MAX_FRAMES_PER_READ
from hoi_data.texts import Candidate
from hoi_eval.embedding import Embedder
from hoi_eval.scores import SuiteResult

PAPER_FRAMES = 16
SEARCH_DEPTH = 3
VERB_LABELS = ("spoken", "class")
TEMPLATE = "{verb} {noun}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The choices of protocol. `evaluate` describes them."""

    frames: int | None = None
    verb_labels: str = "spoken"
    template: str = TEMPLATE
    unseen_ids: Path | None = None
    texts: Sequence[Candidate] = ()

    def __post_init__(self) -> None:
        if self.frames is not None and not 1 <= self.frames <= MAX_FRAMES_PER_READ:
            raise InputError(f"Cannot show {self.frames} frames. Give 1 to {MAX_FRAMES_PER_READ}.")
        if self.verb_labels not in VERB_LABELS:
            raise InputError(
                f"Unknown verb labels {self.verb_labels!r}. Choose from {', '.join(VERB_LABELS)}."
            )
        others = self.template.replace("{verb}", "").replace("{noun}", "")
        if "{verb}" not in self.template or {"{", "}"} & set(others):
            raise InputError(
                f"The template {self.template!r} needs {{verb}}, and takes no field but {{noun}} "
                f"beside it. The default is {TEMPLATE!r}."
            )

    def sentence(self, verb: str, noun: str) -> str:
        return " ".join(self.template.format(verb=verb, noun=noun).split())


class MissingData(InputError):
    """A suite's data is not there, as opposed to there and faulty."""

    def __init__(self, data: Path, needs: str) -> None:
        super().__init__(f"{data}: lacks what this suite needs: {needs}.")
        self.needs = needs


class Suite(ABC):
    """Building a suite reads its annotations, so that faults show before a model has run."""

    needs: ClassVar[str]
    """The data that the suite needs, as a noun phrase."""
    clips: Sequence[Clip] = ()
    """The footage behind the samples, under their ids, to compare with what a run trained on."""

    def __init__(self, data: Path, options: Options) -> None:
        if not data.exists():
            raise InputError(f"{data}: does not exist. Give {self.needs}.")
        self.data, self.options = data, options
        self.folder = data if data.is_dir() else data.parent
        self.read()

    @abstractmethod
    def read(self) -> None:
        """Read the annotations at or under `data`."""

    @abstractmethod
    def score(self, embedder: Embedder) -> SuiteResult: ...

    def missing(self, needs: str = "") -> MissingData:
        return MissingData(self.data, needs or self.needs)

    def find(self, *patterns: str) -> Path:
        """`data` if it is a file; otherwise the nearest match of the first pattern that has one."""
        if self.data.is_file():
            return self.data
        for pattern in patterns:
            if path := search(self.data, pattern):
                return path
        raise self.missing()


def search(folder: Path, pattern: str) -> Path | None:
    """The nearest match at or under `folder`. Two equally near are refused."""
    for depth in range(SEARCH_DEPTH + 1):
        found = sorted(
            {path.resolve(): path for path in folder.glob("*/" * depth + pattern)}.values()
        )
        if len(found) > 1:
            raise InputError(f"{folder}: holds both {found[0]} and {found[1]}. Name one of them.")
        if found:
            return found[0]
    return None
