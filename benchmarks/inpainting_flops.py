"""Counted FLOPs of inpainting both variants with ProPainter, as a share of the plain reference's.

    python benchmarks/inpainting_flops.py EK100_ANNOTATIONS [--hole-share 0.16] [--json]

Each distinct network call is counted once, on meta tensors, and summed over the product's own
schedule for every segment. A test checks that sum against counts of whole real runs.
"""

import argparse
import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from dehoi_build.clip import wanted_frames
from dehoi_build.inpainting.propainter import raft, reference
from dehoi_build.inpainting.propainter.layers import CHANNELS
from dehoi_build.inpainting.propainter.pixels import hole_tensor
from dehoi_build.inpainting.propainter.schedule import Chunk, Schedule, Window
from dehoi_build.inpainting.propainter.tiles import find_tiles
from dehoi_build.inpainting.propainter.weights import empty_networks
from hoi_data import InputError
from hoi_data.datasets import ek100

VARIANTS = 2
TARGETS = {"all_frames": 0.62, "evaluated_frames": 0.45}


def count_flops(function: Callable[..., object], *arguments: Any) -> int:
    """Torch's count of products and convolutions, with the two kinds that it would miss."""
    missed = {
        torch.ops.torchvision.deform_conv2d: (
            lambda _, weight, *args, out_shape: 2 * math.prod(out_shape) * math.prod(weight[1:])
        ),
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: (
            lambda query, key, value, *args, **kwargs: sdpa_flop_count(query, key, value)
        ),
    }
    with FlopCounterMode(display=False, custom_mapping=missed) as counter:
        function(*arguments)
    return counter.get_total_flops()


class Costs:
    """FLOPs by stage for both variants of a clip that has the bool [H, W] `hole` in every frame."""

    def __init__(self, hole: np.ndarray, schedule: Schedule) -> None:
        self.schedule = schedule
        networks = empty_networks()
        generator, holes = networks.generator, hole_tensor(hole[None], torch.device("cpu"))
        tiles = find_tiles(holes, networks.device)

        def blank(count: int, channels: int, scale: int = 1) -> Tensor:
            sides = (side // scale for side in holes.shape[-2:])
            return torch.empty(count, channels, *sides, device=networks.device)

        def features(count: int) -> Tensor:
            return blank(count, CHANNELS, 4)

        def flows(pairs: int) -> tuple[Tensor, Tensor]:
            return blank(pairs, 2), blank(pairs, 2)

        one = raft.describe(networks.raft, blank(1, 3))
        self.plain_pair = count_flops(reference.flows_of, networks, schedule, blank(2, 3))
        self.describe = count_flops(raft.describe, networks.raft, blank(1, 3))
        self.match = count_flops(raft.match, networks.raft, one, one, schedule.raft_updates)
        self.encode = count_flops(generator.encode, blank(1, 3), blank(1, 2))
        self.decode = count_flops(generator.decode, features(1))
        self.propagate = cache(
            lambda n: count_flops(generator.propagate, features(n), blank(n, 2), *flows(n - 1))
        )
        self.attend = cache(
            lambda n, outputs: count_flops(generator.attend, features(n), tiles, slice(outputs))
        )
        # Every pair after the first adds the same work, and long recurrences are slow to count.
        first, two = (count_flops(networks.completion, *flows(n), blank(n + 1, 1)) for n in (1, 2))
        self.complete = lambda pairs: first + (pairs - 1) * (two - first)

    def plain(self, count: int) -> Counter[str]:
        """`reference.inpaint`, once for each variant."""
        windows = list(self.schedule.windows(count))
        return Counter(raft=VARIANTS * (count - 1) * self.plain_pair) + self._removals(
            self.schedule.flow_chunks(count),
            windows,
            encoded=sum(len(window.frames) for window in windows),
            attended=lambda window: len(window.frames),
        )

    def saving(self, count: int, wanted: Sequence[int]) -> Counter[str]:
        """`ProPainter.flows`, and then `ProPainter.fill` for each variant."""
        windows = list(self.schedule.windows_for(count, set(wanted)))
        read = {t for window in windows for t in window.frames}
        copied = [c for c in self.schedule.copy_chunks(count) if not read.isdisjoint(c.kept)]
        pairs = {t for chunk in copied for t in chunk.read[:-1]}
        shared = count * self.describe + 2 * (count - 1) * self.match
        return Counter(raft=shared) + self._removals(
            [c for c in self.schedule.flow_chunks(count) if not pairs.isdisjoint(c.kept)],
            windows,
            encoded=len(read),
            attended=lambda window: len(window.outputs),
        )

    def _removals(
        self,
        chunks: Iterable[Chunk],
        windows: Sequence[Window],
        *,
        encoded: int,
        attended: Callable[[Window], int],
    ) -> Counter[str]:
        each = {
            "completion": sum(self.complete(len(chunk.read)) for chunk in chunks),
            "encoder": encoded * self.encode,
            "propagation": sum(self.propagate(len(w.local)) for w in windows),
            "transformer": sum(self.attend(len(w.frames), attended(w)) for w in windows),
            "decoder": sum(len(w.outputs) for w in windows) * self.decode,
        }
        return Counter({stage: VARIANTS * flops for stage, flops in each.items()})


def centred_hole(height: int, width: int, share: float) -> np.ndarray:
    """A rectangle of the frame's own shape that covers `share` of it."""
    rows, columns = (abs((np.arange(n) + 0.5) / n - 0.5) < share**0.5 / 2 for n in (height, width))
    return rows[:, None] & columns


def measure(
    annotations: Path,
    *,
    size: tuple[int, int] = (456, 256),
    hole_share: float = 0.16,
    eval_frames: int = 16,
) -> dict[str, Any]:
    """Totals over EK-100's validation segments, at a frame `size` of width and height.

    `ratios` has `all_frames` and `evaluated_frames`, as fractions of the reference's FLOPs.
    `tflop_per_segment` has the mean of each stage for those two and for `reference`.
    """
    if not 0 < hole_share <= 1:
        raise InputError(f"The hole's share is {hole_share}. Give a number above 0, up to 1.")
    clips = ek100.read_clips(Path(annotations))
    lengths = Counter(clip.extra["stop_frame"] - clip.extra["start_frame"] + 1 for clip in clips)
    costs = Costs(centred_hole(size[1], size[0], hole_share), Schedule())
    runs: dict[str, Callable[[int], Counter[str]]] = {
        "reference": costs.plain,
        "all_frames": lambda count: costs.saving(count, range(count)),
        "evaluated_frames": lambda count: costs.saving(count, wanted_frames(count, eval_frames)),
    }
    totals: dict[str, Counter[str]] = {name: Counter() for name in runs}
    for name, run in runs.items():
        for count, segments in lengths.items():
            totals[name].update({stage: segments * flops for stage, flops in run(count).items()})
    return {
        "segments": len(clips),
        "ratios": {name: totals[name].total() / totals["reference"].total() for name in TARGETS},
        "targets": dict(TARGETS),
        "tflop_per_segment": {
            name: {stage: flops / len(clips) / 1e12 for stage, flops in stages.items()}
            for name, stages in totals.items()
        },
    }


def print_table(result: dict[str, Any]) -> None:
    runs = result["tflop_per_segment"]
    rows = {"": list(runs)}
    rows |= {stage: [f"{run[stage]:.1f}" for run in runs.values()] for stage in runs["reference"]}
    rows["total"] = [f"{sum(run.values()):.1f}" for run in runs.values()]
    rows["share"] = ["", *(f"{ratio:.1%}" for ratio in result["ratios"].values())]
    rows["target"] = ["", *(f"{ratio:.0%}" for ratio in result["targets"].values())]
    print(f"Mean TFLOP for both variants of a segment, over {result['segments']:,} segments")
    for label, cells in rows.items():
        print(f"{label:12}" + "".join(f"{cell:>18}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("annotations", type=Path, help="the folder with EPIC_100_validation.csv")
    parser.add_argument("--hole-share", type=float, default=0.16, help="of each frame's area")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    try:
        result = measure(arguments.annotations, hole_share=arguments.hole_share)
    except InputError as error:
        sys.exit(str(error))
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_table(result)


if __name__ == "__main__":
    main()
