"""Scores with their intervals and baselines, and the result of a suite."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hoi_data import InputError
from hoi_eval.layout import Layout
from hoi_eval.predictions import Prediction
from hoi_eval.shots import Input

RESAMPLES = 2000
CONFIDENCE = 0.95
ROUNDING = 1e-6
MEAN_CLASS = "mean_class"
"""In the name of each metric whose samples are classes, and not clips."""


@dataclass(frozen=True)
class Score:
    """One figure, in percent, and the samples that it is the mean of."""

    samples: tuple[Mapping[str, float], ...]
    """Each sample's score by its id. There is one group, or for retrieval one a direction."""
    chance: float | None = None
    best_constant: float | None = None
    limits: tuple[float, float] = (0, 100)
    """The least and the most that a sample can score."""

    @classmethod
    def of(
        cls,
        samples: Mapping[str, float],
        *,
        chance: float | None = None,
        best_constant: float | None = None,
        limits: tuple[float, float] = (0, 100),
    ) -> "Score":
        """The mean of `samples`, which gives each one's score by its id."""
        values = {str(name): float(value) for name, value in samples.items()}
        if not (values and np.isfinite(list(values.values())).all()):
            raise InputError("A score has no samples, or one is NaN or infinite. Skip such clips.")
        return cls((values,), chance, best_constant, limits)

    @property
    def value(self) -> float:
        return float(np.mean([np.mean(group) for group in self._groups()]))

    @property
    def count(self) -> int:
        return sum(map(len, self.samples))

    def interval(self) -> tuple[float, float] | None:
        """The percentile bootstrap interval. None if there are too few samples for one."""
        from scipy.stats import bootstrap  # Slow to import, and `retrieval_metrics` needs none.

        groups = self._groups()
        if min(map(len, groups)) < 2:
            return None
        if max(map(np.ptp, groups)) < ROUNDING:
            # Every resample would be the same. Instead, let the share of other samples that could
            # have gone unseen (the exact binomial bound) lie at either limit.
            unseen = 1 - ((1 - CONFIDENCE) / 2) ** (1 / min(map(len, groups)))
            low, high = (self.value + unseen * (limit - self.value) for limit in self.limits)
            return low, high
        low, high = bootstrap(
            groups,
            lambda *drawn, axis: sum(group.mean(axis) for group in drawn) / len(drawn),
            n_resamples=RESAMPLES,
            batch=100,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
        return float(low), float(high)

    def minus(self, other: "Score") -> "Score | None":
        """The paired difference, on the samples that both have. None if they share none."""
        differences = tuple(
            {name: ours[name] - theirs[name] for name in ours if name in theirs}
            for ours, theirs in zip(self.samples, other.samples, strict=True)
        )
        limits = self.limits[0] - other.limits[1], self.limits[1] - other.limits[0]
        return Score(differences, limits=limits) if all(differences) else None

    def by_verb(self, verbs: Mapping[str, str]) -> dict[str, "Score"]:
        """The score on each verb's samples. `verbs` gives the verb of each id."""
        split: dict[str, dict[str, float]] = defaultdict(dict)
        for name, value in self.samples[0].items():
            split[verbs[name]][name] = value
        return {
            verb: replace(self, samples=(part,), best_constant=None) for verb, part in split.items()
        }

    def _groups(self) -> list[np.ndarray]:
        # Sorted, so that the order of the samples changes neither a sum nor a resample.
        return [np.sort(np.fromiter(group.values(), float)) for group in self.samples]


@dataclass(frozen=True)
class Example:
    """A question, its right answer and the model's."""

    task: str
    correct: bool
    query: Input
    answer: Input
    prediction: Input


@dataclass(frozen=True, kw_only=True)
class SuiteResult:
    """One model's result on one suite. Figures are in percent, by the name of the metric."""

    metrics: dict[str, float]
    count: int
    """How many clips, pairs, episodes or questions were scored."""
    skipped: list[dict[str, str]]
    """The `id` of each one that could not be scored, and the `reason`."""
    intervals: dict[str, tuple[float, float] | None]
    """95% bootstrap intervals."""
    chance: dict[str, float]
    best_constant: dict[str, float]
    """The score of giving every question the same, best answer."""
    per_verb: dict[str, dict[str, float]]
    """For the suites that classify verbs, each verb's `count` and metrics."""
    protocol: dict[str, Any]
    notes: list[str]
    """What a reader of the figures should know."""
    warnings: list[str] = field(default_factory=list)
    """Why the figures may flatter the model."""
    training: dict[str, Any] | None = None
    """If a run was given: how many of the scored clips it trained on (`seen_clips`), how many
    others share a recording or group with those (`seen_groups`), how many have a text that it never
    saw (`unseen_labels`, None if unknown), and whether all its footage is known (`complete`)."""
    _scores: dict[str, Score] = field(repr=False)
    _examples: list[Example] = field(repr=False)
    _verbs: dict[str, str] = field(repr=False)
    _predictions: Sequence[Prediction] = field(default=(), repr=False)
    _facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """More columns of `predictions`, by id."""
    _layout: Layout | None = field(default=None, repr=False)

    @property
    def predictions(self) -> list[dict[str, Any]]:
        """The rows of `predictions.csv`: one for each question. Retrieval has none."""
        return [{**each.row(), **self._facts.get(each.id, {})} for each in self._predictions]


def require_some(scored: object, skipped: Mapping[str, str]) -> None:
    """Refuse to report on nothing."""
    if scored:
        return
    if not skipped:
        raise InputError("Nothing could be scored: the suite asked nothing. Check its data.")
    raise InputError(
        f"Nothing could be scored: all {len(skipped)} were skipped. The first:\n"
        + next(iter(skipped.values()))
    )


def summarise(
    scores: dict[str, Score],
    *,
    count: int | None = None,
    skipped: Mapping[str, str] | None = None,
    protocol: dict[str, Any] | None = None,
    examples: Sequence[Example] = (),
    predictions: Sequence[Prediction] = (),
    verbs: dict[str, str] | None = None,
    notes: Sequence[str] = (),
) -> SuiteResult:
    """A suite's result, with intervals, from its scores by the name of the metric.

    Args:
        count: How many samples were scored. By default, the distinct ids in `scores`.
        skipped: By id, why each of the others was not.
        protocol: The choices behind the figures, as values that JSON can hold.
        verbs: The verb of each sample's id, in a suite that classifies verbs.
        notes: What a reader of the figures should know.
    """
    skipped = skipped or {}
    require_some(scores, skipped)
    named = scores.items()
    return SuiteResult(
        metrics={name: score.value for name, score in named},
        count=count or len({name for score in scores.values() for name in score.samples[0]}),
        skipped=[{"id": name, "reason": reason} for name, reason in skipped.items()],
        intervals={name: score.interval() for name, score in named},
        chance={name: score.chance for name, score in named if score.chance is not None},
        best_constant={name: s.best_constant for name, s in named if s.best_constant is not None},
        per_verb=_per_verb(scores, verbs) if verbs else {},
        protocol=protocol or {},
        notes=list(notes),
        _scores=scores,
        _examples=list(examples),
        _verbs=verbs or {},
        _predictions=predictions,
    )


def _per_verb(scores: dict[str, Score], verbs: dict[str, str]) -> dict[str, dict[str, float]]:
    """Each verb's count and figures, commonest first."""
    table: dict[str, dict[str, float]] = defaultdict(lambda: {"count": 0})
    for name, score in scores.items():
        for verb, part in score.by_verb(verbs).items():
            table[verb] |= {"count": max(table[verb]["count"], part.count), name: part.value}
    return dict(sorted(table.items(), key=lambda row: (-row[1]["count"], row[0])))
