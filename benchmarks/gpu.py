"""The rows for a GPU. They need no dataset, download or video decoder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.encoder import sizes
from benchmarks.harness import Figure, Setup, durations, interleave, ratios
from hoi_data import World
from hoi_data.training import WorldSet
from hoi_encoder import TextConfig
from hoi_hda import DecoderConfig
from hoi_mask import tubelets
from hoi_model import HOIModel, checkpoint
from hoi_model.spec import ModelSpec, Preprocessing
from hoi_train import load_config
from hoi_train.ranks import Ranks
from hoi_train.throughput import product_rate, training_flops
from hoi_train.trainer import Trainer

CLIP_PASSES = 15.4e6
"""Two epochs of EgoClip, each clip with its hard negative."""


def tubelet_sets(setup: Setup) -> Iterator[Figure]:
    """Tubelet sets of 512 clips"""
    from hoi_mask import kernel

    boxes, calls = 224 * torch.rand(512, 4 * 2, 4, device=setup.device), 200

    def repeated(path):
        return lambda: [path.covered_patches(boxes, 16, 16, 14) for _ in range(calls)]

    times = interleave({"PyTorch": repeated(tubelets), "Triton": repeated(kernel)}, setup)
    yield from durations(times, "µs", per=calls)
    yield Figure("Speed", ratios(*times.values()), "times", ("≥", 3))


def paper_step(setup: Setup) -> Iterator[Figure]:
    """The whole `paper` step on 64 clips, hard negatives included, with random weights"""
    clips = 4 if setup.quick else 64
    with TemporaryDirectory() as folder:
        checkpoint.write(random_model(setup), base := Path(folder, "base.safetensors"))
        shared = [f"model.base={base}", "model.decoder=null", f"train.batch_size={clips // 2}"]
        compiled = f"train.compile={not setup.quick}"
        reference, ours, split = (
            Trainer(load_config("paper", [*shared, *own]), WorldSet(World()), Ranks(setup.device))
            for own in ([], [compiled], [compiled, f"train.micro_batch_size={clips // 4}"])
        )
    reference.model.video.lean = False
    data = ours.batches[1].pin_memory() if setup.device.type == "cuda" else ours.batches[1]
    # On plain peft the whole batch would come close to filling 80 GB.
    half = replace(data, batch=data.batch[: clips // 2], texts=data.texts[: clips // 2])
    flops = training_flops(reference, data)
    rate = product_rate(setup.device, torch.bfloat16 if ours.gradients.bf16 else torch.float32)
    times = interleave(
        {
            "Eager on plain peft, as two half steps": lambda: [reference.step(half) for _ in "12"],
            "Ours": lambda: ours.step(data),
            "Ours, in 4 micro-batches": lambda: split.step(data),
        },
        setup,
    )
    eager, whole, in_parts = times.values()
    yield from durations(times, "ms")
    yield Figure("Speed", ratios(eager, whole), "times", ("≥", 2))
    yield Figure("Cost of micro-batching", ratios(in_parts, whole), "times")
    yield Figure("A clip", [flops / 1e12], "TFLOP")
    yield Figure("The device's product rate", [rate / 1e12], "TFLOP/s")
    yield Figure("Share of it", [100 * clips * flops / t / rate for t in whole], "%", ("≥", 50))
    hours = [CLIP_PASSES / clips * t / 3600 for t in whole]
    yield Figure("The paper's run at this speed", hours, "device-hours", ("<", 10))


def random_model(setup: Setup) -> HOIModel:
    """LaViLa's TSF-L towers and Helping Hands' decoder."""
    video = sizes(setup, depth=1 if setup.quick else 24)
    width, depth = (64, 1) if setup.quick else (768, 12)
    text = TextConfig(width=width, depth=depth, heads=width // 64, mlp_width=4 * width)
    decoder = DecoderConfig(
        token_width=video.width,
        tubes=video.tubes,
        embed_dim=256,
        text_width=width,
        depth=1 if setup.quick else 6,
    )
    squash = Preprocessing(resize="squash")
    return HOIModel(
        ModelSpec(video=video, text=text, decoder=decoder, preprocessing=squash, frames=4)
    )
