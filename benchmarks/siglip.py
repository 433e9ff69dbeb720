"""Untrained `siglip` beside transformers' SigLIP, on the same frames and random weights."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import SiglipConfig, SiglipModel

from benchmarks.harness import Figure, Setup, durations, interleave, ratios
from hoi_encoder import load_siglip
from hoi_train.throughput import count_flops

CLIPS, FRAMES = 2, 4


@torch.no_grad()
def siglip(setup: Setup) -> Iterator[Figure]:
    """Embedding clips with SigLIP before any training, a frame"""
    toy = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2}
    config = SiglipConfig(text_config=toy, vision_config=toy if setup.quick else {})
    model = SiglipModel(config).eval()
    with TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        Path(folder, "spiece.model").write_bytes(b"unread")
        tower = load_siglip(folder)[0].eval()
    pixels = torch.randn(CLIPS, FRAMES, 3, 224, 224)
    rivals = {
        "Ours": lambda: tower.pool(tower(pixels), FRAMES),
        "transformers": lambda: model.vision_model(pixels.flatten(0, 1)).pooler_output,
    }
    times = interleave(rivals, setup)
    ours, theirs = map(count_flops, rivals.values())
    yield from durations(times, "ms", per=CLIPS * FRAMES)
    yield Figure("FLOPs", [ours / theirs], "times theirs", ("≤", 1.03))
    yield Figure("Speed", ratios(times["transformers"], times["Ours"]), "times", ("≥", 1))
