"""The scores of a suite that asks for the verb, given the noun."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hoi_eval.choices import Outcome, Outcomes, accuracy, mean_class_accuracy
from hoi_eval.priors import guessed_from_nouns
from hoi_eval.scores import MEAN_CLASS, Score


def verb_scores(
    outcomes: Outcomes, classes: Sequence[str], nouns: Mapping[str, str], groups: Mapping[str, str]
) -> dict[str, Score]:
    """Each task's `TASK_top1`, `TASK_top5` and `TASK_mean_class_top1`, with their `noun_prior`.

    Args:
        classes: The verb that each option stands for.
        nouns, groups: By the question's id.
    """

    def measured(answered: Sequence[Outcome]) -> dict[str, Score]:
        top = {f"top{k}": accuracy(answered, k) for k in (1, 5)}
        return top | {f"{MEAN_CLASS}_top1": mean_class_accuracy(answered, classes)}

    scores = {}
    for task, answered in outcomes.items():
        guessed = guessed_from_nouns([outcome.question for outcome in answered], nouns, groups)
        priors = {name: score.value for name, score in measured(guessed).items()} if guessed else {}
        for name, score in measured(answered).items():
            scores[f"{task}_{name}"] = replace(score, noun_prior=priors.get(name))
    return scores
