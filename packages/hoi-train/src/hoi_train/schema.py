"""Every config key, with its default. The defaults are the paper's recipe."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import InitVar, asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hoi_core.errors import InputError
from hoi_core.precision import PRECISIONS
from hoi_core.run_folder import leaves
from hoi_core.trust import asked_by
from hoi_data.training import Augmentation
from hoi_infer.segmentation import check_lengths
from hoi_model.training import LossOptions, MaskOptions, ModelOptions

RUN_FORMAT_VERSION = 3


@dataclass
class DataOptions:
    path: str | None = None
    """A manifest, prepared data, EgoClip's folder or `module:factory`. Else the generated world."""
    validation: str | None = None
    """What `hoi train` turns into the `validate` callback: a manifest, or `SUITE=PATH`."""
    decoder: str = "pyav"
    """What decodes video: `pyav` or `decord`. The HDA decoder is `model.decoder`."""
    workers: int = 8
    """Loader processes for each rank, up to its share of the cores."""
    hard_negatives: bool = True
    max_objects: int = 2
    max_nouns: int = 4
    max_cue_gap: int = 4
    max_skipped_share: float = 0.1
    box_shift: float = 0.0
    """The mean distance, in pixels of the model's input, by which each box is moved (Table 5)."""
    box_drop: float = 0.0
    """The probability that each box is dropped (Table 5)."""
    whole_recordings: bool | None = None
    """Whether gaps between a video's clips are idle. By default, if the clips cover most of it."""
    window_seconds: float | None = None
    stride_seconds: float | None = None
    """Of the run's timelines. By default they follow from the lengths of the clips."""
    verb_taxonomy: str | None = None
    noun_taxonomy: str | None = None
    world_clips: int = 4096
    world_shortcuts: float = 0.0
    more_paths: list[str] = field(default_factory=list)
    """Further sources, each as `path`. All are trained on as one."""
    crop_scale: float = 1.0
    """The least share of a frame's area that a random resized crop keeps. 1 means no crop."""
    flip: float = 0.0
    """The chance of a horizontal flip, for a clip whose labels name no side."""
    jitter: bool = False
    """Whether each frame is drawn from anywhere in its segment of the clip."""
    time_reversal: bool = False
    """Whether a clip that has an `opposite` also trains backwards, under that text."""

    def __post_init__(self) -> None:
        _at_least(1, "data", self, "max_objects", "max_nouns", "world_clips")
        _at_least(0, "data", self, "workers", "max_cue_gap", "box_shift")
        check_lengths(self.window_seconds, self.stride_seconds)
        for name in ("max_skipped_share", "box_drop", "world_shortcuts", "crop_scale", "flip"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"data.{name} is {getattr(self, name)}. Give a share from 0 to 1.")
        if not self.crop_scale:
            raise InputError("data.crop_scale is 0. Give a share above 0, or 1 for no crop.")

    @property
    def paths(self) -> list[str]:
        """Every source. With none, a run trains on the generated world."""
        return [path for path in (self.path, *self.more_paths) if path]

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(crop_scale=self.crop_scale, flip=self.flip, jitter=self.jitter)


@dataclass
class TrainOptions:
    epochs: int = 2
    min_epoch_steps: int = 1
    """An epoch goes through a small dataset again until it has this many steps."""
    max_steps: int | None = None
    """The length of the run, in place of `epochs`."""
    batch_size: int = 256
    """Clips a step over all ranks, before their hard negatives are added."""
    micro_batch_size: int | None = None
    """Clips in one forward pass, hard negatives included. By default, as many as fit the GPU."""
    learning_rate: float = 1e-5
    schedule: str = "constant"
    warmup_steps: int = 0
    weight_decay: float = 1e-5
    clip_gradient: float | None = None
    seed: int = 0
    device: str = "auto"
    precision: str = "auto"
    """`bf16`, `tf32` or `fp32`. `auto` is bf16 on a GPU that has it. Weights stay float32."""
    activation_checkpointing: bool = False
    compile: bool | None = None
    """Whether `torch.compile` runs the blocks. By default it does on a GPU."""
    save_every_steps: int = 1000
    save_every_minutes: float = 30.0
    keep_checkpoints: int = 3
    validate_every_steps: int = 1000
    validate_every_epochs: int = 0
    best_metric: str | None = "auto"
    """The validation figure that chooses the checkpoint to use. `-NAME` if lower is better."""
    patience: int | None = None
    """Stop after this many validations without a better figure."""
    cache_gigabytes: float = 20.0
    """The most disk that the features from a frozen tower may take, to be computed only once."""
    callbacks: list[str] = field(default_factory=list)
    """`wandb`, `mlflow`, or `module:name` for your own `Callback`."""
    allow_changes: bool = False
    """Resume although the clips, or your code, are not what the steps so far learnt from."""

    def __post_init__(self) -> None:
        _at_least(1, "train", self, "epochs", "max_steps", "batch_size", "micro_batch_size")
        _at_least(0, "train", self, "learning_rate", "warmup_steps", "weight_decay", "seed")
        _at_least(0, "train", self, "save_every_steps", "save_every_minutes", "clip_gradient")
        _at_least(0, "train", self, "keep_checkpoints", "validate_every_steps")
        _at_least(0, "train", self, "validate_every_epochs", "cache_gigabytes")
        _at_least(1, "train", self, "patience", "min_epoch_steps")
        _one_of("train.schedule", self.schedule, "constant", "cosine")
        _one_of("train.precision", self.precision, *PRECISIONS)


@dataclass
class Config:
    name: str = "custom"
    model: ModelOptions = field(default_factory=ModelOptions)
    mask: MaskOptions = field(default_factory=MaskOptions)
    loss: LossOptions = field(default_factory=LossOptions)
    data: DataOptions = field(default_factory=DataOptions)
    train: TrainOptions = field(default_factory=TrainOptions)
    # No key, so it is neither saved nor compared, but it survives `dataclasses.replace`.
    if TYPE_CHECKING:  # mypy lets no attribute bear an `InitVar`'s name.
        inherited_code: tuple[Path, frozenset[str]] | None = None
    else:
        inherited_code: InitVar[Any] = None

        def __post_init__(self, inherited_code: Any) -> None:
            self.inherited_code = inherited_code

    def importing(self) -> AbstractContextManager[None]:
        """In this block, code that was named by a run's config, and not by you, needs consent."""
        return asked_by(*self.inherited_code) if self.inherited_code else nullcontext()


def flatten(config: Config) -> dict[str, Any]:
    """Each dotted key, with its value."""
    return dict(leaves(asdict(config)))


def _at_least(least: int, section: str, options: object, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None and not value >= least:
            raise InputError(f"{section}.{name} is {value}. Give {least} or more.")


def _one_of(key: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{key} is {value!r}. Choose from {', '.join(choices)}.")
