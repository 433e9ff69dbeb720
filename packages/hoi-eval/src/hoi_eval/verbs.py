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


def prior_notes(scores: Mapping[str, Score]) -> list[str]:
    if all(s.noun_prior is None or s.noun_prior >= (s.chance or 0) for s in scores.values()):
        return []
    return [
        "A noun prior below chance means that the noun gives nothing away: where verbs are spread "
        "evenly, leaving a group out makes its own verbs the rarest."
    ]


def mean_class_headings(tasks: Mapping[str, str]) -> Headings:
    return {f"{task}_{MEAN_CLASS}_top1": title for task, title in tasks.items()}
