"""Table 3, left: object states and their changes, on STATUS Bench."""

from collections.abc import Iterator
from pathlib import Path

from hoi_data import Clip, InputError
from hoi_data.datasets import ego4d
from hoi_data.datasets.status import Pair, State, find_images, read_pairs
from hoi_eval.choices import Question, accuracy, ask, count_ids, examples, predictions, require_some
from hoi_eval.embedding import Embedder
from hoi_eval.scores import SuiteResult, summarise
from hoi_eval.shots import Stills
from hoi_eval.suites.base import Suite

FRAMES = 4
TASKS = ("state_identification", "image_retrieval", "change_identification")

Frame = tuple[Path, int]


class Status(Suite):
    needs = "STATUS_Bench.json, with its images/ folder or its Ego4D videos"

    def read(self) -> None:
        self.path = self.find("STATUS_Bench.json", "STATUS_Bench*.json")
        self.pairs = read_pairs(self.path)
        from_images = self._image_frames()
        self.source = "images" if from_images else "videos"
        self.frames = from_images or self._video_frames()
        self.copies = max((self.options.frames or FRAMES) // 2, 1)
        self.clips = [_moment(pair, state) for pair in self.pairs for state in pair.states]

    def score(self, embedder: Embedder) -> SuiteResult:
        tasks: dict[str, list[Question]] = {task: [] for task in TASKS}
        for pair in self.pairs:
            for task, question in self._questions(pair):
                tasks[task].append(question)
        outcomes, skipped = ask(embedder, tasks)
        require_some(outcomes, skipped)
        no_changes = f"{self.path.name} is the first version, which has no change task."
        return summarise(
            {task: accuracy(answered) for task, answered in outcomes.items()},
            count=count_ids(outcomes),
            skipped=skipped,
            protocol={"frames": 2 * self.copies, "source": self.source},
            examples=examples(outcomes),
            predictions=predictions(outcomes),
            notes=[] if tasks["change_identification"] else [no_changes],
        )

    def _questions(self, pair: Pair) -> Iterator[tuple[str, Question]]:
        before, after = ((frame,) * self.copies for frame in self.frames[pair.id])
        images = Stills(before * 2), Stills(after * 2)
        captions = [state.caption for state in pair.states]
        for side in (0, 1):
            yield "state_identification", Question(pair.id, images[side], captions, side)
            yield "image_retrieval", Question(pair.id, captions[side], images, side)
        if pair.changes:
            change = Question(pair.id, Stills(before + after), pair.changes, pair.answer)
            yield "change_identification", change

    def _image_frames(self) -> dict[str, list[Frame]]:
        names = {state.image for pair in self.pairs for state in pair.states}
        for folder in (self.path.parent / "images", self.folder / "images", self.path.parent):
            if found := find_images(folder, names):
                files = {name: found.get(name, folder / f"{name}.png") for name in names}
                return {p.id: [(files[state.image], 0) for state in p.states] for p in self.pairs}
        return {}

    def _video_frames(self) -> dict[str, list[Frame]]:
        try:
            folder = ego4d.find_video_folder(self.folder, {pair.video_uid for pair in self.pairs})
        except InputError:
            raise self.missing(f"images/ or the Ego4D videos, beside {self.path.name}") from None
        return {
            pair.id: [(ego4d.video_path(folder, pair.video_uid), s.frame) for s in pair.states]
            for pair in self.pairs
        }


def _moment(pair: Pair, state: State) -> Clip:
    """Where in Ego4D a picture is from. The name is enough to find it in a run's history."""
    start, end = (frame / ego4d.FPS for frame in (state.frame, state.frame + 1))
    return Clip(id=pair.id, video=Path(pair.video_uid), start=start, end=end)
