"""Table 3, right: the verb of a robot's instruction, from each of its cameras."""

from collections import Counter
from dataclasses import replace
from functools import cache

from hoi_data import InputError
from hoi_data.datasets.droid import LANGUAGE_FILES, Episode, read_raw
from hoi_data.datasets.droid_lerobot import is_droid, read_lerobot
from hoi_eval.choices import (
    Outcome,
    Question,
    ask,
    count_ids,
    examples,
    predictions,
    require_some,
    top1_and_top5,
)
from hoi_eval.embedding import Embedder
from hoi_eval.scores import SuiteResult, summarise
from hoi_eval.shots import Span
from hoi_eval.suites.base import PAPER_FRAMES, Suite, search
from hoi_eval.suites.instructions import single_action

VERB_COUNT = 20
VIEWS = ("left", "right", "exterior_1", "exterior_2", "wrist")


class Droid(Suite):
    needs = "DROID as a LeRobot v2 or v3 folder, or raw with its language file"

    def read(self) -> None:
        episodes, self.unreadable = self._read_episodes()
        if not any(clip.video.exists() for each in episodes for clip in each.views.values()):
            raise self.missing("the videos of DROID's episodes")
        instructed = [each for each in episodes if each.instruction and not each.failed]
        self.actions = {
            e.id: action for e in instructed if (action := single_action(e.instruction))
        }
        if not self.actions:
            raise InputError(
                f"{self.data}: none of its {len(episodes):,} episodes succeeded and has an "
                "instruction with a single verb. Download more of them."
            )
        counts = Counter(action.verb for action in self.actions.values())
        self.verbs = sorted(counts, key=lambda verb: (-counts[verb], verb))[:VERB_COUNT]
        single = [each for each in instructed if each.id in self.actions]
        self.episodes = [each for each in single if self.actions[each.id].verb in self.verbs]
        self.clips = [replace(c, id=e.id, text="") for e in self.episodes for c in e.views.values()]
        self.selection = {
            "found": len(episodes),
            "successful_with_instruction": len(instructed),
            "single_verb": len(single),
            "common_verb": len(self.episodes),
        }
        self.frames = self.options.frames or PAPER_FRAMES
        self._candidates = cache(self._sentences)

    def score(self, embedder: Embedder) -> SuiteResult:
        outcomes: dict[str, list[Outcome]] = {}
        skipped = dict(self.unreadable)
        for view in VIEWS:
            questions = [self._question(each, view) for each in self.episodes if view in each.views]
            answered, unread = ask(embedder, {view: questions})
            outcomes |= answered
            skipped |= {f"{view}/{name}": reason for name, reason in unread.items()}
        require_some(outcomes, skipped)
        return summarise(
            top1_and_top5(outcomes),
            count=count_ids(outcomes),
            skipped=skipped,
            verbs={each.id: self.actions[each.id].verb for each in self.episodes},
            protocol={
                "frames": self.frames,
                "candidates": len(self.verbs),
                "verbs": self.verbs,
                "template": self.options.template,
                "episodes": self.selection,
            },
            examples=examples(outcomes),
            predictions=predictions(outcomes, self.verbs),
            notes=self._notes(sides_known=not outcomes.keys() & {"exterior_1", "exterior_2"}),
        )

    def _read_episodes(self) -> tuple[list[Episode], dict[str, str]]:
        info = self.data if self.data.name == "info.json" else search(self.data, "meta/info.json")
        if info and is_droid(info.absolute().parents[1]):
            return read_lerobot(info.absolute().parents[1]), {}
        return read_raw(self.folder, self.find(*LANGUAGE_FILES))

    def _question(self, episode: Episode, view: str) -> Question:
        action, shot = self.actions[episode.id], Span.of(episode.views[view], self.frames)
        return Question(
            episode.id, shot, self._candidates(action.noun), self.verbs.index(action.verb)
        )

    def _sentences(self, noun: str) -> list[str]:
        return [self.options.sentence(verb, noun) for verb in self.verbs]

    def _notes(self, *, sides_known: bool) -> list[str]:
        notes = ["The paper gives neither its verbs nor its parser, so its episodes may differ."]
        if len(self.verbs) < VERB_COUNT:
            notes.append(
                f"These episodes have only {len(self.verbs)} verbs, not {VERB_COUNT}, so the "
                "scores are not comparable with the paper's."
            )
        if not sides_known:
            notes.append(
                "Exterior cameras keep their numbers where the tables in data/ give no poses to "
                "tell left from right."
            )
        return notes
