"""The scores of a suite that asks for the verb, given the noun."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hoi_eval.choices import Outcome, Outcomes, accuracy, mean_class_accuracy
from hoi_eval.layout import Headings
from hoi_eval.priors import NounPrior
from hoi_eval.scores import MEAN_CLASS, Score


def verb_scores(
    outcomes: Outcomes, classes: Sequence[str], prior: NounPrior | None
) -> dict[str, Score]:
    """Each task's `TASK_top1`, `TASK_top5` and `TASK_mean_class_top1`, with their `noun_prior`.

    `classes` names the verb class that each option stands for.
    """

    def measured(answered: Sequence[Outcome]) -> dict[str, Score]:
        top = {f"top{k}": accuracy(answered, k) for k in (1, 5)}
        return top | {f"{MEAN_CLASS}_top1": mean_class_accuracy(answered, classes)}

    scores = {}
    for task, answered in outcomes.items():
        guessed = prior and prior.answer([outcome.question for outcome in answered])
        priors = {name: score.value for name, score in measured(guessed).items()} if guessed else {}
        for name, score in measured(answered).items():
            scores[f"{task}_{name}"] = replace(score, noun_prior=priors.get(name))
    return scores


def mean_class_headings(tasks: Mapping[str, str]) -> Headings:
    return {f"{task}_{MEAN_CLASS}_top1": title for task, title in tasks.items()}
