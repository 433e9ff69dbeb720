"""The rows for a GPU. They need no dataset, download, video decoder or config parser."""

import copy
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import torch
from torch.autograd import DeviceType

from benchmarks.encoder import transformers_on_peft
from benchmarks.harness import Figure, Setup, durations, interleave, ratios
from benchmarks.paper import CLIP_PASSES, PaperStep, random_batch, random_model
from hoi_encoder.attention import Groups, packed_attention, plain_attention
from hoi_hda import matching
from hoi_mask import tubelets
from hoi_model.batch import Batch
from hoi_train.profiling import attribute
from hoi_train.schema import TrainOptions
from hoi_train.throughput import count_flops, product_rate, seconds

TOP_KERNELS = 25


def tubelet_sets(setup: Setup) -> Iterator[Figure]:
    """Tubelet sets of 512 clips"""
    from hoi_mask import kernel

    boxes, calls = 224 * torch.rand(512, 4 * 2, 4, device=setup.device), 200

    def repeated(path):
        return lambda: [path.covered_patches(boxes, 16, 16, 14) for _ in range(calls)]

    times = interleave({"PyTorch": repeated(tubelets), "Triton": repeated(kernel)}, setup)
    yield from durations(times, "µs", per=calls)
    yield Figure("Speed", ratios(*times.values()), "times", ("≥", 3))


def attention(setup: Setup) -> Iterator[Figure]:
    """Divided attention of 64 masked clips, forward and backward, in bf16"""
    shape = (2, 33, 384) if setup.quick else (64, 513, 3072)
    packed = torch.randn(shape, device=setup.device, dtype=torch.bfloat16, requires_grad=True)
    upstream = torch.randn_like(packed[..., : shape[2] // 3])
    for name, over_time in [("time", True), ("space", False)]:
        groups = Groups(shape[2] // 192, 4, over_time, True)
        forms = {
            f"Over {name}, PyTorch": lambda g=groups: plain_attention(*packed.chunk(3, dim=-1), g),
            f"Over {name}, Triton": lambda g=groups: packed_attention(packed, g),
        }
        both_ways = {
            form: lambda f=f: [torch.autograd.grad(f(), packed, upstream) for _ in range(10)]
            for form, f in forms.items()
        }
        times = interleave(both_ways, setup)
        yield from durations(times, "µs", per=10)
        yield Figure(f"Speed over {name}", ratios(*times.values()), "times", (">", 1))


def paper_step(setup: Setup) -> Iterator[Figure]:
    """The whole `paper` step with random weights, as `hoi train` takes it with no key set"""
    yield from match_without_lapx()
    clips, on_one_card = (4, 8) if setup.quick else (64, 512)
    with setup.device:
        model = random_model(setup)
        theirs = transformers_on_peft(model.spec.video)
    (plain := copy.deepcopy(model)).video.lean = False
    ours = PaperStep(model, TrainOptions())
    eager, peft = (
        PaperStep(each, TrainOptions(compile=False)) for each in (copy.deepcopy(model), plain)
    )
    batch = _pinned(random_batch(model, on_one_card), setup)
    # These two keep more for the backward pass, so they take the same clips in parts.
    half, pixels = (
        batch[: clips // 2],
        model.normalise(batch.frames[: max(clips // 8, 1)].to(setup.device).movedim(4, 2)),
    )

    def encoder_alone() -> None:
        for _ in range(clips // len(pixels)):
            with ours.gradients.autocast():
                tokens = theirs(pixels).last_hidden_state
            tokens.sum().backward()

    yield Figure(
        "The first step, which compiles", [seconds(lambda: ours(batch[:clips]), setup.device)], "s"
    )
    times = interleave(
        {
            f"Ours, {clips} clips": lambda: ours(batch[:clips]),
            "Ours, eager": lambda: eager(batch[:clips]),
            "Eager on plain peft, as two half steps": lambda: [peft(half) for _ in range(2)],
            "transformers' TimeSformer on peft, the encoder alone": encoder_alone,
        },
        setup,
    )
    fast, slow, on_peft, on_transformers = times.values()
    yield from durations(times, "ms")
    yield Figure("Speed against ours, eager", ratios(slow, fast), "times")
    yield Figure("Speed against plain peft", ratios(on_peft, fast), "times", ("≥", 2))
    yield Figure("Speed against transformers", ratios(on_transformers, fast), "times", ("≥", 2.5))
    flops = count_flops(lambda: peft(batch[:2])) - count_flops(lambda: peft(batch[:1]))
    rate = product_rate(setup.device, ours.gradients.precision)
    yield Figure("A clip", [flops / 1e12], "TFLOP")
    yield Figure("The device's product rate", [rate / 1e12], "TFLOP/s")
    yield Figure("Share of it", [100 * clips * flops / t / rate for t in fast], "%", ("≥", 50))
    yield _hours(fast, clips)
    yield from _profile(lambda: ours(batch[:clips]), setup)

    eager = peft = plain = theirs = None
    ours = PaperStep(model, TrainOptions())  # It now has the card to itself.
    [whole] = interleave({"": lambda: ours(batch)}, setup).values()
    yield Figure(f"Ours, {on_one_card} clips", [1e3 * t for t in whole], "ms")
    yield Figure("Micro-batches", [len(ours.gradients.recovery.parts(on_one_card))], "")
    yield _hours(whole, on_one_card)


def match_without_lapx() -> list[Figure]:
    """Where lapx is not installed, SciPy's slower solver matches, and the table says so."""
    if find_spec("lap"):
        return []
    from scipy.optimize import linear_sum_assignment

    def solve(cost: np.ndarray) -> np.ndarray:
        each = cost.reshape(int(np.prod(cost.shape[:-2])), *cost.shape[-2:])
        found = [linear_sum_assignment(matrix)[1] for matrix in each]
        return np.array(found, np.int64).reshape(cost.shape[:-1])

    matching._solve = solve
    return [Figure("Solvers replaced: lapx is missing, so SciPy matches", [1], "")]


def _pinned(batch: Batch, setup: Setup) -> Batch:
    return batch.pin_memory() if setup.device.type == "cuda" else batch


def _hours(times: list[float], clips: int) -> Figure:
    hours = [CLIP_PASSES / clips * t / 3600 for t in times]
    return Figure(f"The paper's run, at {clips} clips a card", hours, "device-hours", ("<", 10))


def _profile(step, setup: Setup) -> Iterator[Figure]:
    """One step's time by stage, and its costliest kernels."""
    on_gpu = setup.device.type == "cuda"
    with torch.profiler.profile() as profiler:
        seconds(step, setup.device)
    if setup.out:
        profiler.export_chrome_trace(str(setup.out / "paper-step.pt.trace.json.gz"))
    events = [event for event in profiler.events() if event.device_type == DeviceType.CPU]
    stages, operators = attribute(events, on_gpu)
    if on_gpu:
        operators.clear()
        for kernel in (kernel for event in events for kernel in event.kernels):
            operators[kernel.name[:80]] += kernel.duration / 1e6
    for name, spent in stages.most_common():
        yield Figure(f"Profile: {name}", [1e3 * spent], "ms")
    for name, spent in operators.most_common(TOP_KERNELS):
        yield Figure(f"Profile: `{name}`", [1e3 * spent], "ms")
