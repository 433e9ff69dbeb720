"""Any manifest: each clip against all its distinct texts."""

from hoi_data import read_manifest
from hoi_eval.choices import Question, accuracy, ask, examples, require_some
from hoi_eval.embedding import Embedder
from hoi_eval.scores import SuiteResult, summarise
from hoi_eval.shots import Span
from hoi_eval.suites.base import PAPER_FRAMES, Suite

MANIFEST_NAMES = ("clips.csv", "clips.tsv", "clips.jsonl", "original.csv")


class Clips(Suite):
    needs = "a clip manifest with the columns video and text"

    def read(self) -> None:
        candidates = [self.data, *(self.data / name for name in MANIFEST_NAMES)]
        manifest = next((path for path in candidates if path.is_file()), None)
        if manifest is None:
            raise self.missing()
        self.clips = read_manifest(manifest)
        self.texts = sorted({clip.text for clip in self.clips if clip.text})
        if not self.texts:
            raise self.missing()

    def score(self, embedder: Embedder) -> SuiteResult:
        frames = self.options.frames or getattr(embedder.model, "num_frames", None) or PAPER_FRAMES
        answers = {text: index for index, text in enumerate(self.texts)}
        questions = [
            Question(clip.id, Span.of(clip, frames), self.texts, answers[clip.text])
            for clip in self.clips
            if clip.text
        ]
        outcomes, skipped = ask(embedder, {"clips": questions})
        require_some(outcomes, skipped)
        untitled = {c.id: f"{c.origin}: has no text. Add one." for c in self.clips if not c.text}
        return summarise(
            {f"top{k}": accuracy(outcomes["clips"], k) for k in (1, 5)},
            count=len(outcomes["clips"]),
            skipped=untitled | skipped,
            protocol={
                "frames": frames,
                "candidates": len(self.texts),
                "synthetic": any(clip.synthetic for clip in self.clips),
            },
            examples=examples(outcomes),
        )
