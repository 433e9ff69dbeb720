"""Table 7, left: which of five clips a narration describes."""

from hoi_data import Clip, InputError
from hoi_data.datasets import ego4d
from hoi_data.datasets.egomcq import KINDS, Choice, read_questions
from hoi_eval.choices import Question, accuracy, ask, count_ids, examples, predictions, require_some
from hoi_eval.embedding import Embedder
from hoi_eval.scores import SuiteResult, summarise
from hoi_eval.shots import Span
from hoi_eval.suites.base import Suite

FRAMES = 4
"""The paper gives no count. Helping Hands' script, whose scores it reprints, always uses this."""


class EgoMcq(Suite):
    needs = "egomcq.json and its Ego4D videos"

    def read(self) -> None:
        path = self.find("egomcq.json")
        self.questions = read_questions(path)
        uids = {choice.video_uid for question in self.questions for choice in question.choices}
        try:
            folder = ego4d.find_video_folder(self.folder, uids)
        except InputError:
            raise self.missing(f"the Ego4D videos, beside {path.name}") from None
        self.videos = {uid: ego4d.video_path(folder, uid) for uid in uids}
        self.frames = self.options.frames or FRAMES
        spans = {asked.id: self._span(asked.choices[asked.answer]) for asked in self.questions}
        self.clips = [Clip(id=i, video=s.video, start=s.start, end=s.end) for i, s in spans.items()]

    def score(self, embedder: Embedder) -> SuiteResult:
        tasks: dict[str, list[Question]] = {kind: [] for kind in KINDS.values()}
        for asked in self.questions:
            clips = [self._span(choice) for choice in asked.choices]
            tasks[asked.kind].append(Question(asked.id, asked.text, clips, asked.answer))
        outcomes, skipped = ask(embedder, tasks)
        require_some(outcomes, skipped)
        return summarise(
            {kind: accuracy(answered) for kind, answered in outcomes.items()},
            count=count_ids(outcomes),
            skipped=skipped,
            protocol={"frames": self.frames},
            examples=examples(outcomes),
            predictions=predictions(outcomes),
        )

    def _span(self, choice: Choice) -> Span:
        # As upstream, a clip that is shorter than its frames runs on until it has them.
        end = max(choice.end, choice.start + self.frames / ego4d.FPS)
        return Span(self.videos[choice.video_uid], self.frames, choice.start, end)
