"""Any manifest: each clip against all its distinct texts, or against those given."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hoi_core.errors import InputError
from hoi_data import read_manifest, testbeds
from hoi_data.texts import Candidate, distinct, opposite_of
from hoi_eval.choices import (
    Outcome,
    Question,
    accuracy,
    ask,
    examples,
    mean_class_accuracy,
    predictions,
)
from hoi_eval.layout import Headings
from hoi_eval.motion import (
    MOTION_CONTROLS,
    controlled,
    direction_accuracy,
    direction_questions,
)
from hoi_eval.scorer import Scorer
from hoi_eval.scores import MEAN_CLASS, Score, SuiteResult, require_some, summarise
from hoi_eval.suites.base import Suite
from hoi_eval.suites.dehoi import frames_built_for
from hoi_eval.suites.settings import Setting
from hoi_infer.runner import Span

MANIFEST_NAMES = ("clips.csv", "clips.tsv", "clips.jsonl", f"{testbeds.ORIGINAL}.csv")
PARTS = ("verb", "noun")
DIRECTION = "direction"
CONTROLLED = {"top1": "Top-1", "top1_drop": "Drop", "verb_top1": "Verb", DIRECTION: "Direction"}


class Clips(Suite):
    needs = "a clip manifest with the columns video and text"
    runs_on_world = takes_texts = takes_any_file = True
    headline = "top1"
    motion_controls = Setting(False)
    """Also score each clip backwards, and as its middle frame repeated."""

    title = "Clips: each clip against all the candidate texts"
    tables: Mapping[str, Headings] = {
        "Clip-to-text accuracy": {
            "top1": "Top-1",
            "top5": "Top-5",
            "verb_top1": "Verb",
            "noun_top1": "Noun",
            f"{MEAN_CLASS}_top1": "Mean class",
            DIRECTION: "Direction",
        },
        "How much of the score is motion": {
            f"{task}_{metric}": (title, heading)
            for task, title in MOTION_CONTROLS.items()
            for metric, heading in CONTROLLED.items()
        },
    }
    tasks = MOTION_CONTROLS
    controls = tuple(MOTION_CONTROLS)
    compared = tuple(MOTION_CONTROLS)
    pictured = ("clips",)
    built_for: int | None = None

    def read(self) -> None:
        usual = (path for name in MANIFEST_NAMES if (path := self.data / name).is_file())
        if not (manifest := next(usual, self.data if self._is_given_a_manifest() else None)):
            raise self.missing()
        self.clips = read_manifest(manifest)
        if manifest.stem in testbeds.VARIANTS:
            self.built_for = frames_built_for(testbeds.finished_record(manifest.parent))
            self.default_frames = self.built_for or self.default_frames
        own = distinct(Candidate(clip.text, clip.verb, clip.noun) for clip in self.clips)
        if not own:
            raise self.missing()
        self.candidates = sorted(self.options.texts or own)
        self.texts = [candidate.text for candidate in self.candidates]
        # A list may spell a label in another case. If it has both, each is its own.
        numbers = {text.casefold(): index for index, text in enumerate(self.texts)}
        numbers |= {text: index for index, text in enumerate(self.texts)}
        found = {c.id: numbers.get(c.text, numbers.get(c.text.casefold())) for c in self.clips}
        self.answers = {name: index for name, index in found.items() if index is not None}
        spellings = {text.casefold(): text for text in self.texts}
        opposites = {clip.id: opposite_of(clip) for clip in self.clips}
        self.opposites = {n: spellings.get(t.casefold(), t) for n, t in opposites.items() if t}
        if not self.answers:
            raise InputError(
                f"{manifest}: none of its texts, such as {own[0].text!r}, is among the candidates. "
                "Give texts that include the right answers."
            )

    def score(self, scorer: Scorer, frames: int) -> SuiteResult:
        questions = [
            Question(clip.id, Span.of(clip, frames), self.texts, self.answers[clip.id])
            for clip in self.clips
            if clip.id in self.answers
        ]
        pairs = direction_questions(questions, self.opposites)
        tasks, directions = {"clips": questions}, {DIRECTION: pairs}
        if self.motion_controls:
            tasks |= controlled(questions)
            directions |= {f"{task}_{DIRECTION}": own for task, own in controlled(pairs).items()}
        found, skipped = ask(scorer, tasks | directions)
        require_some(found, skipped)
        outcomes = {task: found.pop(task) for task in tasks}
        answered = outcomes["clips"]
        scores = {f"top{k}": accuracy(answered, k) for k in (1, 5)}
        scores |= {f"{p}_top1": score for p in PARTS if (score := self._part_accuracy(p, answered))}
        scores[f"{MEAN_CLASS}_top1"] = mean_class_accuracy(answered, self.texts)
        for task in (task for task in MOTION_CONTROLS if task in outcomes):
            scores |= self._control_scores(task, outcomes[task], scores["top1"])
        scores |= {metric: direction_accuracy(own) for metric, own in found.items()}
        return summarise(
            scores,
            count=len(answered),
            skipped=self._unasked() | skipped,
            protocol=self._protocol(),
            examples=examples({"clips": answered}),
            predictions=predictions(outcomes, self.texts) + predictions(found),
            notes=self._notes(frames),
        )

    def _passes(self, model: object) -> int:
        return len(self.answers) * (1 + len(MOTION_CONTROLS) * self.motion_controls)

    def _control_scores(
        self, task: str, outcomes: Sequence[Outcome], top1: Score
    ) -> dict[str, Score]:
        own = accuracy(outcomes)
        scores = {
            "top1": own,
            "top1_drop": top1.minus(own),
            "verb_top1": self._part_accuracy("verb", outcomes),
        }
        return {f"{task}_{metric}": score for metric, score in scores.items() if score}

    def _part_accuracy(self, part: str, outcomes: Sequence[Outcome]) -> Score | None:
        """How often the first text has the clip's verb, or its noun. None if no clip has one."""
        truth = {clip.id: getattr(clip, part).casefold() for clip in self.clips}
        if not (asked := {o.question.id: o for o in outcomes if truth[o.question.id]}):
            return None
        labels = self._labels(part, truth)
        # A clip's own text is right, even if other rows give that text another label.
        right = {
            name: [o.question.answer, *np.flatnonzero(labels == truth[name]).tolist()]
            for name, o in asked.items()
        }
        wins = Counter(index for indices in right.values() for index in set(indices))
        return Score.of(
            {name: o.share(right[name]) for name, o in asked.items()},
            chance=100 * wins.total() / len(asked) / len(labels),
            best_constant=100 * max(wins.values()) / len(asked),
        )

    def _labels(self, part: str, truth: dict[str, str]) -> np.ndarray:
        """Each candidate's verb or noun: a clip's, the list's, or the longest that it contains."""
        by_clips = {index: truth[name] for name, index in self.answers.items() if truth[name]}
        listed = [getattr(candidate, part).casefold() for candidate in self.candidates]
        known = sorted({*truth.values(), *listed} - {""}, key=lambda word: (-len(word), word))

        def contained(text: str) -> str:
            return next((word for word in known if _spaced(word) in _spaced(text)), "")

        return np.array(
            [by_clips.get(i) or listed[i] or contained(text) for i, text in enumerate(self.texts)]
        )

    def _unasked(self) -> dict[str, str]:
        return {
            clip.id: f"{clip.origin}: {clip.text!r} is not among the candidates. Add it to them."
            if clip.text
            else f"{clip.origin}: has no text. Add one."
            for clip in self.clips
            if clip.id not in self.answers
        }

    def _protocol(self) -> dict[str, Any]:
        digest = hashlib.sha256(ascii(self.texts).encode()).hexdigest()[:12]
        return {
            "candidates": len(self.texts),
            **({"given_texts": digest} if self.options.texts else {}),
            "synthetic": any(clip.synthetic for clip in self.clips),
        }

    def _notes(self, frames: int) -> list[str]:
        notes = []
        if self.built_for not in (None, frames):
            notes.append(
                f"These clips hold only what an evaluation at {self.built_for} frames reads, so "
                f"the {frames} that were shown are the nearest of those."
            )
        if left := sum(bool(clip.text) and clip.id not in self.answers for clip in self.clips):
            notes.append(f"Clips left out, as their text is not among those given: {left:,}.")
        if 0 < (paired := len(self.opposites.keys() & self.answers)) < len(self.answers):
            notes.append(f"Direction is scored on the clips that have an opposite: {paired:,}.")
        if len(self.texts) == 1:
            notes.append("There is only one text to choose from, so every model scores 100.")
        return notes


def _spaced(text: str) -> str:
    """So that one is in another only as whole words."""
    return f" {text.casefold().replace('-', ' ').replace('_', ' ')} "
