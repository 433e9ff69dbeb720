"""Your own model, which scores pairs. `hoi eval --model own_model:Attentive` runs it too."""

import torch
from torch import nn

from hoi_data import World, write_world
from hoi_eval import evaluate


class Attentive(nn.Module):
    """Each text chooses the frames to look at, so a clip has no embedding of its own."""

    num_frames = 4  # Every suite shows it this many.

    def __init__(self):
        super().__init__()
        self.colour = nn.Linear(3, 16)
        self.letters = nn.Embedding(256, 16)

    def score(self, clips, texts):
        """uint8 [T, H, W, 3] clips and sentences to [clips, texts]. Higher is better."""
        device = self.colour.weight.device
        colours = torch.stack([clip.to(device).float().mean((1, 2)) / 255 for clip in clips])
        codes = [torch.tensor(list(text.encode()), device=device) for text in texts]
        sentences = torch.stack([self.letters(code).mean(0) for code in codes])
        match = self.colour(colours) @ sentences.T  # [clips, T, texts]
        return (match.softmax(dim=1) * match).sum(dim=1)


if __name__ == "__main__":
    torch.manual_seed(0)
    write_world(World(count=16, split="test", size=32, frames=4), "world")
    result = evaluate(Attentive(), "dehoi", "world")
    print(f"Untrained, at {result.protocol['frames']} frames:")
    for metric, chance in result.chance.items():
        print(f"{metric}: {result.metrics[metric]:.1f} (chance is {chance:.1f})")
