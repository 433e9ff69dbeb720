"""How much of a score is motion: clips backwards, clips frozen, and opposite actions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from torch import Tensor

from hoi_eval.choices import Outcome, Question, accuracy
from hoi_eval.scores import Score
from hoi_infer.runner import Span
from hoi_video import open_video

MOTION_CONTROLS = {"reversed": "Reversed", "still": "Still"}
"""Their titles, by task."""


@dataclass(frozen=True, slots=True)
class Reversed(Span):
    """The same frames, last first."""

    def __str__(self) -> str:
        return f"{Span.__str__(self)}, reversed"

    @property
    def selection(self) -> tuple[object, ...]:
        return ("reversed", self.count, self.start, self.end, self.fps)

    def read(self, decoder: str) -> Tensor:
        return Span.read(self, decoder).flip(0)


@dataclass(frozen=True, slots=True)
class Still(Span):
    """The middle frame, `count` times."""

    among: int = 1
    """It is the middle one of this many, for a video that holds only sampled frames."""

    def __str__(self) -> str:
        return f"{Span.__str__(self)}, its middle frame"

    @property
    def selection(self) -> tuple[object, ...]:
        return ("still", self.count, self.start, self.end, self.fps, self.among)

    def read(self, decoder: str) -> Tensor:
        video = open_video(self.video, fps=self.fps, decoder=decoder)
        middle = video.sample(self.among, self.start, self.end)[self.among // 2]
        return video.read([middle]).repeat(self.count, 1, 1, 1)


def controlled(questions: Sequence[Question], among: int = 1) -> dict[str, list[Question]]:
    """Questions about spans, under each of the `MOTION_CONTROLS`."""
    tasks: dict[str, list[Question]] = {task: [] for task in MOTION_CONTROLS}
    for question in questions:
        span = cast(Span, question.query)
        place = span.video, span.count, span.start, span.end, span.fps
        tasks["reversed"].append(replace(question, query=Reversed(*place)))
        tasks["still"].append(replace(question, query=Still(*place, among)))
    return tasks


def direction_questions(
    questions: Sequence[Question], opposites: Mapping[str, str]
) -> list[Question]:
    """For each id with an opposite, the choice between that and its right answer."""
    pairs: dict[tuple[str, ...], tuple[str, ...]] = {}
    asked = []
    for question in (each for each in questions if opposites.get(each.id)):
        own = str(question.options[question.answer])
        pair = tuple(sorted([own, opposites[question.id]]))
        # Questions that share one list are answered together.
        asked.append(
            replace(question, options=pairs.setdefault(pair, pair), answer=pair.index(own))
        )
    return asked


def direction_accuracy(outcomes: Sequence[Outcome]) -> Score:
    """Its best constant gives the commoner text of each pair."""
    sides: dict[object, Counter[int]] = defaultdict(Counter)
    for outcome in outcomes:
        sides[tuple(outcome.question.options)][outcome.question.answer] += 1
    commoner = sum(max(counts.values()) for counts in sides.values())
    return replace(accuracy(outcomes), best_constant=100 * commoner / len(outcomes))
