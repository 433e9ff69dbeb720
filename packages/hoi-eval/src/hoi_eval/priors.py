"""What can be scored without the video, by knowing which verbs go with which noun."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from hoi_eval.choices import Outcome, Question


def guessed_from_nouns(
    questions: Sequence[Question], nouns: Mapping[str, str], groups: Mapping[str, str]
) -> list[Outcome]:
    """The outcomes of ranking the verbs by how often other groups use each with the noun.

    Verbs that are level go by how often other groups use them at all. With one group there is
    nothing to learn from, and so there are no outcomes.

    Args:
        questions: Each has the same verbs as its options, in the same order.
        nouns, groups: By the question's id. An id without a group is one of its own.
    """
    keys = [(groups.get(each.id, each.id), nouns[each.id]) for each in questions]
    if len({group for group, _ in keys}) < 2:
        return []
    # By group and noun, where None stands for any.
    seen: dict[tuple[str | None, str | None], Counter[int]] = defaultdict(Counter)
    for question, (group, noun) in zip(questions, keys, strict=True):
        for key in ((group, noun), (None, noun), (group, None), (None, None)):
            seen[key][question.answer] += 1

    def guess(question: Question, group: str, noun: str) -> Outcome:
        scores = np.zeros(len(question.options), int)
        for given, weight in ((noun, len(questions)), (None, 1)):
            counts = seen[None, given] - seen[group, given]
            scores[list(counts)] += weight * np.fromiter(counts.values(), int)
        lead = scores - scores[question.answer]
        return Outcome(question, int((lead > 0).sum()), int((lead == 0).sum()), int(lead.argmax()))

    return [guess(question, *key) for question, key in zip(questions, keys, strict=True)]
