"""What can be scored without the video, by knowing which verbs go with which noun."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hoi_eval.choices import Outcome, Question


class Label(NamedTuple):
    group: str
    noun: str
    verb: int
    """Its place among the options, which is the same in every question."""


class NounPrior:
    """Ranks the verbs by how often other groups use each with the noun, and then with any noun."""

    def __init__(self, asked: Mapping[str, Label], known: Sequence[Label]) -> None:
        """`asked` gives each question's group and noun by its id. It learns from `known` alone."""
        self.asked, self.known = asked, known
        # By group and noun, where None stands for any.
        self._uses: dict[tuple[str | None, str | None], Counter[int]] = defaultdict(Counter)
        for group, noun, verb in known:
            for key in ((group, noun), (None, noun), (group, None), (None, None)):
                self._uses[key][verb] += 1

    def answer(self, questions: Sequence[Question]) -> list[Outcome]:
        """None at all, unless every question has another group to learn from."""
        groups = {self.asked[question.id].group for question in questions}
        if any(self._uses[group, None].total() == len(self.known) for group in groups):
            return []
        return list(map(self._guess, questions))

    def _guess(self, question: Question) -> Outcome:
        group, noun, _ = self.asked[question.id]
        scores = np.zeros(len(question.options), int)
        for given, weight in ((noun, len(self.known) + 1), (None, 1)):
            own = self._uses[group, given]
            for verb, count in self._uses[None, given].items():
                if verb < len(scores):
                    scores[verb] += weight * (count - own[verb])
        lead = scores - scores[question.answer]
        return Outcome(question, int((lead > 0).sum()), int((lead == 0).sum()), int(lead.argmax()))
