"""The paper's Figures 6, 9 and 10: one sample in each version, over every model's answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from hoi_eval.report.entries import Answer, Entry

SAMPLES_SHOWN = 6


@dataclass(frozen=True)
class View:
    title: str
    jpeg: str
    answers: dict[str, Answer]
    """By the model's name."""


@dataclass(frozen=True)
class Sample:
    id: str
    answer: str
    views: list[View]

    @property
    def disagreement(self) -> tuple[int, int, int]:
        """In how many views the models differ in being right, and in their answers.

        Last comes whether any view is answered both rightly and wrongly, which ranks the samples
        of a single model.
        """
        marks = [{answer.correct for answer in view.answers.values()} for view in self.views]
        texts = [{answer.text for answer in view.answers.values()} for view in self.views]
        return (
            sum(len(each) > 1 for each in marks),
            sum(len(each) > 1 for each in texts),
            len(set().union(*marks)) > 1,
        )


def side_by_side(entries: Sequence[Entry]) -> list[Sample]:
    """Of the samples that all answered and that any has frames of, those most in dispute."""
    entries = [entry for entry in entries if entry.answers]
    stored = {name: sample for entry in entries for name, sample in entry.pictures.items()}
    samples = []
    for name, (answer, frames) in stored.items():
        if all(name in entry.answers for entry in entries):
            views = [
                View(
                    entries[0].layout.tasks.get(task, ""),
                    jpeg,
                    {e.name: e.answers[name][task] for e in entries if task in e.answers[name]},
                )
                for task, jpeg in frames.items()
            ]
            samples.append(Sample(name, answer, views))
    return sorted(samples, key=lambda sample: sample.disagreement, reverse=True)[:SAMPLES_SHOWN]
