"""Your own suite: can a model name the object? `hoi eval --suite own_suite:Nouns` runs it too."""

import torch

from hoi_data import World, read_manifest, write_world
from hoi_eval import Question, Span, Suite, evaluate_suites, multiple_choice, write_report


class Nouns(Suite):
    title = "Nouns: which object is being handled"
    needs = "original.csv, a clip manifest with a noun column"
    runs_on_world = True  # With no --data, it is given the generated world.

    def read(self):
        self.clips = read_manifest(self.find("original.csv"))

    def score(self, scorer, frames):
        nouns = sorted({clip.noun for clip in self.clips})
        questions = [
            Question(clip.id, Span.of(clip, frames), nouns, answer=nouns.index(clip.noun))
            for clip in self.clips
        ]
        return multiple_choice(scorer, {"noun": questions}, classes=nouns)


class Untrained:
    """Stands in for a real model, such as `hoi_model.load("runs/mine")`."""

    def embed_videos(self, clips):
        return torch.stack([clip.float().mean((0, 1, 2)) for clip in clips])

    def embed_texts(self, texts):
        return torch.tensor([[ord(letter) for letter in text[:3]] for text in texts])


if __name__ == "__main__":
    write_world(World(count=16, split="test", size=32, frames=4), "world")
    evaluate_suites(Untrained(), Nouns, "world", out="results")
    print(write_report("results", "report").markdown.read_text())
