"""The encoder's training step: TSF-L's blocks with LoRA, on 4 frames with half the tubes masked."""

import copy
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from benchmarks.harness import Figure, Setup, durations, interleave, ratios
from hoi_encoder import TimeSformer, VideoConfig, add_lora

FRAMES, RANK, CLIPS = 4, 8, 4
DEPTH = 4
"""TSF-L has 24 blocks, all alike."""


def sizes(setup: Setup, depth: int = DEPTH) -> VideoConfig:
    side, width = (56, 64) if setup.quick else (224, 1024)
    return VideoConfig(
        image_size=side,
        patch_size=14,
        width=width,
        depth=depth,
        heads=width // 64,
        mlp_width=4 * width,
    )


def ours_and_peft(config: VideoConfig) -> tuple[TimeSformer, TimeSformer]:
    ours = TimeSformer(config)
    add_lora(ours, rank=RANK)
    plain = copy.deepcopy(ours)
    plain.lean = False
    return ours, plain


def inputs(config: VideoConfig) -> tuple[Tensor, Tensor]:
    pixels = torch.randn(CLIPS, FRAMES, 3, config.image_size, config.image_size)
    return pixels, torch.rand(CLIPS, config.tubes).argsort()[:, : config.tubes // 2].sort().values


def activations(setup: Setup) -> Iterator[Figure]:
    """Activations kept for backward, in float32 without checkpointing"""
    config = sizes(setup, depth=1)
    tokens = torch.randn(CLIPS, 1 + FRAMES * config.tubes // 2, config.width, requires_grad=True)
    for name, encoder, target in zip(
        ("Ours", "The same blocks on plain peft"),
        ours_and_peft(config),
        (("≤", 32), None),
        strict=True,
    ):
        kept = kept_bytes(encoder, tokens) / CLIPS / 2**20
        yield Figure(name, [kept], "MiB a clip a block", target)


def kept_bytes(encoder: TimeSformer, tokens: Tensor) -> int:
    """The size of every distinct storage that a block saves, other than the weights."""
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        encoder.blocks[0](tokens, FRAMES, encoder.lean)
    weights = {p.untyped_storage().data_ptr() for p in encoder.parameters()}
    return sum(storage.nbytes() for key, storage in storages.items() if key not in weights)


def step(setup: Setup) -> Iterator[Figure]:
    """Encoder training step, forward and backward, a clip a block"""
    config = sizes(setup)
    (ours, plain), (pixels, visible) = ours_and_peft(config), inputs(config)
    theirs = transformers_on_peft(config)
    dense, small = products(ours, visible.shape[1])

    def train(forward: Callable[[], Tensor]) -> Callable[[], None]:
        return lambda: forward().sum().backward()

    times = interleave(
        {
            "Ours": train(lambda: ours(pixels, visible)),
            "Its frozen layers' products": dense,
            "Its attentions' and adapters' products": small,
            "The same blocks on plain peft": train(lambda: plain(pixels, visible)),
            "Ours without masking": train(lambda: ours(pixels)),
            "transformers' TimeSformer on peft": train(lambda: theirs(pixels).last_hidden_state),
        },
        setup,
    )
    lean, frozen, others, peft, unmasked, transformers = times.values()
    floor = [a + b for a, b in zip(frozen, others, strict=True)]
    yield from durations(times, "ms", per=CLIPS * DEPTH)
    yield Figure("Ours over its products", ratios(lean, floor), "times", ("≤", 1.12))
    yield Figure("Ours over the frozen layers' products alone", ratios(lean, frozen), "times")
    yield Figure("Plain peft over all the products", ratios(peft, floor), "times")
    yield Figure("Speed against transformers", ratios(transformers, lean), "times", ("≥", 2.5))
    yield Figure("of which masking", ratios(unmasked, lean), "times")


def products(encoder: TimeSformer, tubes: int) -> tuple[Callable[[], None], Callable[[], None]]:
    """Every matrix product that a step needs, and nothing else, into memory that is ready.

    Nothing is recomputed, and the first projections need no gradient for their input.
    """
    config = encoder.config
    rows, width, head = CLIPS * (1 + FRAMES * tubes), config.width, config.width // config.heads
    patches = torch.randn(CLIPS * FRAMES * tubes, 3 * config.patch_size**2)
    buffers = {size: torch.randn(2, rows, size) for size in (width, 3 * width, 4 * width)}
    dense = [(patches, encoder.patch_embed.weight.data.T, buffers[width][1, : len(patches)])]
    for block in encoder.blocks:
        weights = [block.mlp.fc1.weight, block.mlp.fc2.weight]
        for part in (block.time, block.space):
            weights += [torch.cat([part.q.weight, part.k.weight, part.v.weight]), part.out.weight]
        for position, weight in enumerate(weights):
            (x, dx), (dy, y) = buffers[weight.shape[1]], buffers[weight.shape[0]]
            dense.append((x, weight.data.T, y))
            if (block, position) != (encoder.blocks[0], 2):
                dense.append((dy, weight.data, dx))

    def product(batch: int, m: int, k: int, n: int) -> tuple[Tensor, ...]:
        return torch.randn(batch, m, k), torch.randn(batch, k, n), torch.empty(batch, m, n)

    # For each of 8 adapters: two products down to the rank, and two for its gradients.
    small = 16 * [product(1, RANK, width, rows), product(1, RANK, rows, width)]
    for groups, members in ((FRAMES, tubes), (tubes, FRAMES)):
        count, keys = CLIPS * groups * config.heads, members + 1
        small += 2 * [product(count, members, head, keys), product(count, members, keys, head)]
        small += 2 * [product(count, keys, members, head)]

    def replay(multiply: Callable[..., Tensor], jobs: list) -> Callable[[], None]:
        def run() -> None:
            for a, b, out in jobs:
                multiply(a, b, out=out)

        return run

    return replay(torch.mm, dense), replay(torch.bmm, config.depth * small)


def transformers_on_peft(config: VideoConfig) -> nn.Module:
    from peft import LoraConfig, inject_adapter_in_model
    from transformers import TimesformerConfig, TimesformerModel

    settings = TimesformerConfig(
        image_size=config.image_size,
        patch_size=config.patch_size,
        num_frames=FRAMES,
        hidden_size=config.width,
        num_hidden_layers=config.depth,
        num_attention_heads=config.heads,
        intermediate_size=config.mlp_width,
    )
    targets = r".*attention\.(attention\.qkv|output\.dense)"
    lora = LoraConfig(r=RANK, lora_alpha=4, target_modules=targets)
    return inject_adapter_in_model(lora, TimesformerModel(settings))
