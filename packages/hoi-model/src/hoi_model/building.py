"""A model ready to train: which parts are new, which get adapters and which stay frozen."""

import math
from dataclasses import dataclass, field, replace
from itertools import chain

import torch
from torch import nn

from hoi_data import InputError
from hoi_encoder import TextConfig, VideoConfig
from hoi_hda import DecoderConfig, HDADecoder
from hoi_model.checkpoint import load_own, resolve, stored_state, without_reconstruction
from hoi_model.digests import digest
from hoi_model.model import HOIModel
from hoi_model.pretrained import is_siglip
from hoi_model.spec import Base, Lora, ModelSpec, Preprocessing


@dataclass
class NewTowers:
    """The sizes of towers that start from random weights."""

    image_size: int = 48
    patch_size: int = 8
    width: int = 64
    depth: int = 2
    heads: int = 4


@dataclass
class NewDecoder:
    """The sizes of a decoder that starts from random weights."""

    width: int = 256
    depth: int = 3
    heads: int = 4
    object_queries: int = 10
    pointers: bool = False
    """Whether it also reads the tokens where the hands and the object are, which learns faster."""


@dataclass
class ModelOptions:
    base: str | None = None
    """What `load` takes. Without it everything is new, and everything trains."""
    decoder: str | None = None
    """A Helping Hands decoder for LaViLa's towers. A base without a decoder gets a new one."""
    frames: int = 4
    dropout: float = 0.1
    lora_rank: int = 8
    """0 trains the video tower and the decoder in full."""
    lora_alpha: float = 4.0
    train_heads: bool = False
    """Whether a pretrained decoder's heads train beside its adapters."""
    train_blocks: int | None = None
    """How many of the video tower's upper blocks train; all by default. The rest are frozen."""
    probe: bool = False
    """Train only a matrix that corrects the video embedding: no masks, boxes or new decoder."""
    new_towers: NewTowers = field(default_factory=NewTowers)
    new_decoder: NewDecoder = field(default_factory=NewDecoder)

    def __post_init__(self) -> None:
        parts = vars(self.new_towers).values(), vars(self.new_decoder).values()
        sizes = [self.frames, *(size for size in chain(*parts) if not isinstance(size, bool))]
        if min(sizes) < 1 or min(self.lora_rank, self.train_blocks or 0) < 0:
            raise InputError(
                "model: frames and sizes must be from 1, and lora_rank and train_blocks from 0."
            )
        if not 0 <= self.dropout < 1:
            raise InputError(f"model.dropout is {self.dropout}. Give a share from 0 to below 1.")
        if self.decoder and not self.base:
            raise InputError("model.decoder needs the towers that it fits. Set model.base too.")


def build(options: ModelOptions) -> HOIModel:
    """A model in training mode. New parts are drawn from torch's global generator."""
    try:
        model = _from_base(options, options.base) if options.base else _from_scratch(options)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"model: {error}") from None
    return model.train()


def _from_scratch(options: ModelOptions) -> HOIModel:
    if options.probe or options.train_blocks is not None:
        raise InputError("model.probe and model.train_blocks freeze a base. Set model.base too.")
    sizes = options.new_towers
    shared = {"width": sizes.width, "heads": sizes.heads, "mlp_width": 4 * sizes.width}
    video = VideoConfig(
        **shared,  # type: ignore[arg-type]
        image_size=sizes.image_size,
        patch_size=sizes.patch_size,
        depth=sizes.depth,
        frames=options.frames,
        pool="mean",
        activation="gelu",
    )
    spec = ModelSpec(
        video=video,
        text=TextConfig(**shared, depth=1),  # type: ignore[arg-type]
        decoder=_new_decoder(options, video, embed_dim=sizes.width, text_width=sizes.width),
        preprocessing=Preprocessing(resize="bicubic"),
        frames=options.frames,
        reconstruction=True,
    )
    model = HOIModel(spec)
    model.knows_boxes = False
    _start_with_coordinates(model)
    _start_with_distinct_texts(model)
    return model


def _from_base(options: ModelOptions, source: str) -> HOIModel:
    source = resolve(source)
    decoder_source = options.decoder and resolve(options.decoder)
    base = load_own(source, decoder_source)
    depth = base.spec.video.depth
    inflated = is_siglip(source) or base.spec.video.image_blocks == depth
    frozen = depth if options.probe else _frozen_blocks(options, depth)
    if inflated:  # Time attention that is silent and will stay so need not run.
        base.video.config = replace(base.video.config, image_blocks=frozen)
    decoder = _decoder(options, base)
    lora = Lora(
        rank=options.lora_rank,
        alpha=options.lora_alpha,
        attentions=("space",) if inflated else ("time", "space"),
        decoder=base.decoder is not None,
    )
    adapted = options.lora_rank > 0 and not options.probe and (frozen < depth or lora.decoder)
    left_out = digest(without_reconstruction(stored_state(base)))
    spec = replace(
        base.spec,
        video=base.video.config,
        decoder=decoder and decoder.config,
        frames=options.frames,
        reconstruction=frozen < depth,  # It only serves to train the video tower.
        head=base.spec.head or options.probe,
        frozen_blocks=frozen,
        probe=options.probe,
        lora=lora if adapted else None,
        base=Base(source=source, decoder=decoder_source, digest=left_out),
    )
    model = HOIModel(spec, base.video, base.text, decoder)
    model.blend, model.head = base.blend or model.blend, base.head or model.head
    model.knows_boxes = base.knows_boxes
    _choose_what_trains(model, options, inflated)
    return model


def _frozen_blocks(options: ModelOptions, depth: int) -> int:
    return 0 if options.train_blocks is None else max(depth - options.train_blocks, 0)


def _decoder(options: ModelOptions, base: HOIModel) -> HDADecoder | None:
    """The base's own, or a new one. A probe adds none."""
    if base.decoder:
        decoder = HDADecoder(replace(base.decoder.config, dropout=options.dropout))
        decoder.load_state_dict(base.decoder.state_dict())
        return decoder
    if options.probe:
        return None
    return HDADecoder(_new_decoder(options, base.spec.video, base.embed_dim, None))


def _choose_what_trains(model: HOIModel, options: ModelOptions, inflated: bool) -> None:
    """Beside the adapters, and the new parts that are no part of a tower."""
    video, frozen = model.video, model.spec.frozen_blocks
    if options.probe:
        assert model.head is not None
        model.requires_grad_(False).head.requires_grad_()
        return
    assert model.decoder is not None
    model.text.requires_grad_(False)
    if model.blend is None:  # The decoder gives the video embedding, so this one is never used.
        video.projection.requires_grad_(False)
    new = video.temporal_parameters() if inflated else []
    for parameter in new + (model.decoder.head_parameters() if options.train_heads else []):
        parameter.requires_grad_()
    if frozen == video.config.depth:
        video.requires_grad_(False)
    elif frozen:
        for parameter in video.lower_parameters(frozen).values():
            parameter.requires_grad_(False)


def _new_decoder(
    options: ModelOptions, video: VideoConfig, embed_dim: int, text_width: int | None
) -> DecoderConfig:
    return DecoderConfig(
        **vars(options.new_decoder),
        mlp_width=4 * options.new_decoder.width,
        token_width=video.width,
        tubes=video.tubes,
        embed_dim=embed_dim,
        text_width=text_width,
        frames=options.frames,
        dropout=options.dropout,
        box_scores=True,
    )


@torch.no_grad()
def _start_with_coordinates(model: HOIModel) -> None:
    """Start the position tables as smooth waves. From noise, learning where things are is slow."""
    side = math.isqrt(model.spec.video.tubes)
    space = torch.cartesian_prod(*[torch.linspace(-1, 1, side)] * 2)
    time = torch.linspace(-1, 1, model.spec.frames)[:, None]

    def waves(table: nn.Parameter, coordinates: torch.Tensor) -> None:
        frequencies = 1.5 * torch.randn(coordinates.shape[1], table.shape[1])
        table.copy_(0.5 * torch.sin(coordinates @ frequencies + 7 * torch.rand(table.shape[1])))

    for part in (model.video, model.decoder, model.reconstruction):
        assert part is not None
        waves(part.space_embed, space)
        waves(part.time_embed, time)


@torch.no_grad()
def _start_with_distinct_texts(model: HOIModel) -> None:
    """Remove what all texts would share at the start. Contrastive losses collapse onto it."""
    model.text.token_embed.weight[-2:] = 0  # CLIP's start and end tokens
    for name, parameter in model.text.blocks.named_parameters():
        if name.endswith(".bias"):
            parameter.zero_()
    assert model.decoder and model.decoder.text_projection
    linear = model.decoder.text_projection[1]
    assert isinstance(linear, nn.Linear)
    linear.weight -= linear.weight.mean(dim=1, keepdim=True)  # The ReLU before it adds a mean.
    linear.bias.zero_()
