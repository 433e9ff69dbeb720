"""A model, its data and its optimiser, and one step of training."""

import logging
import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.profiler import record_function

from hoi_core.distributed import Ranks
from hoi_core.errors import InputError
from hoi_data.provenance.history import MAX_RANKED_TEXTS
from hoi_data.training import Sampling, TrainingSet, box_advice, with_reversed_clips
from hoi_model import HOIModel
from hoi_model.training import Objective, adopt, build, cache_texts
from hoi_train.batches import Batches, StepData
from hoi_train.gradients import Gradients
from hoi_train.injected import Parts
from hoi_train.optimiser import Optimiser
from hoi_train.run import Progress
from hoi_train.schema import Config

log = logging.getLogger(__name__)

CLIPS_BEFORE_JUDGING = 100
"""The share of skipped clips is taken of at least this many, so early bad luck stops nothing."""
MAX_SKIP_MESSAGES = 20
BOOKKEEPING = {"step", "loss", "gradient_norm", "learning_rate", "clips", "skipped"}
BOOKKEEPING |= {"seconds", "data_wait_seconds"}


class Trainer:
    def __init__(
        self, config: Config, data: TrainingSet, ranks: Ranks, own: Parts | None = None
    ) -> None:
        own = own or Parts()
        data = with_reversed_clips(data) if config.data.time_reversal else data
        self.config, self.options, self.data, self.ranks = config, config.train, data, ranks
        with ranks.main_first():
            torch.manual_seed(self.options.seed)  # Every rank draws the same new weights.
            self.model = adopt(own.model) if own.model is not None else self._build()
        self.model.to(ranks.device)
        self.objective = Objective(self.model, config.mask, config.loss, own.mask, own.losses)
        if taken := BOOKKEEPING & self.objective.losses.keys():
            raise InputError(f"A loss cannot be called {min(taken)!r}. Choose a word that is free.")
        # What a user's code made may differ from rank to rank.
        ranks.copy_from_main(self.objective.state().values())
        if own.model is not None:
            ranks.copy_from_main(self.model.state_dict().values())
        self.model.video.checkpointing = self.options.activation_checkpointing
        self.model.texts = data.commonest_texts(MAX_RANKED_TEXTS)
        texts = self.model.texts if config.loss.action else ()
        text_trains = any(p.requires_grad for p in self.model.text.parameters())
        if self.model.spec.frozen_blocks and self.options.cache_gigabytes and not text_trains:
            cache_texts(self.model)
        self.batches = Batches(data, self.model.spec, config, ranks, texts, self.objective.views)
        self.epoch_steps = max(self.batches.steps_per_epoch, self.options.min_epoch_steps)
        self.total_steps = self.options.max_steps or self.options.epochs * self.epoch_steps
        self._has_queries = self.model.frozen_prefix.keeps_tubes  # A linear probe trains none.
        words = (data.verbs, data.nouns) if self._has_queries else ([], [])
        self.gradients = Gradients(self.objective, (*words, texts), self.options, ranks)
        self.optimiser = Optimiser(self.objective.parameters(), self.options, self.total_steps)
        self.progress = Progress()
        self._unread: list[dict[str, Tensor | float]] = []
        self._warned: set[str] = set()

    def _build(self) -> HOIModel:
        options, data = self.config.model, self.config.data
        if options.probe is None and options.train_blocks == 0:
            sampling = Sampling(
                frames=options.frames, max_cue_gap=data.max_cue_gap, decoder=data.decoder
            )
            options = replace(options, probe=bool(box_advice(self.data, sampling)))
            if options.probe and self.ranks.is_main:
                log.info("Few or none of the clips have boxes, so only a linear probe trains.")
        return build(options)

    def describe(self) -> str:
        start = f", from step {self.progress.step}" if self.progress.step else ""
        return (
            f"{self.total_steps:,} steps of {self.batches.batch_size} clips out of "
            f"{len(self.data):,}{start}; {self.gradients.flat.numel():,} parameters train on "
            f"{self.ranks.size} x {self.ranks.device.type}, in {self.gradients.precision}."
        )

    def step(self, data: StepData) -> None:
        """Take one optimiser step. Only the matcher waits for the device."""
        step, flat = self.progress.step + 1, self.gradients.flat
        clips = self._count_clips(data)
        try:
            terms = self.gradients.compute(data, step)
        except FloatingPointError:
            self.read_metrics()  # An earlier step may be to blame.
            raise _not_finite(step) from None
        with record_function("optimiser"):
            norm = torch.linalg.vector_norm(flat)
            if limit := self.options.clip_gradient:
                flat.mul_((limit / norm).clamp(max=1))
            if clips:
                self.optimiser.step(step)
        self.progress.step = step
        self._unread.append(
            {
                "step": step,
                "loss": self.objective.total(terms),
                **terms,
                "gradient_norm": norm,
                "learning_rate": self.optimiser.learning_rate(step),
                "clips": clips,
                "skipped": self.progress.skipped,
            }
        )

    def note(self, **metrics: float) -> None:
        """Add to the metrics of the step just taken."""
        self._unread[-1] |= metrics

    def read_metrics(self) -> list[dict[str, float]]:
        """Those of the steps since the last call, in one transfer. Raises if one is not finite."""
        unread, self._unread = self._unread, []
        tensors = [v for line in unread for v in line.values() if isinstance(v, Tensor)]
        values = iter(torch.stack(tensors).tolist() if tensors else [])
        lines = [
            {k: next(values) if isinstance(v, Tensor) else v for k, v in line.items()}
            for line in unread
        ]
        for line in lines:
            if not all(map(math.isfinite, line.values())):
                raise _not_finite(int(line["step"]))
        return lines

    def _count_clips(self, data: StepData) -> int:
        """Count the global batch, and stop if too many clips have been unreadable."""
        for message in data.skipped:
            if message not in self._warned and len(self._warned) < MAX_SKIP_MESSAGES:
                self._warned.add(message)
                log.warning(f"Skipped {message}")
        boxed = bool(data.batch.hand_boxes.any() or data.batch.object_boxes.any())
        clips, skipped, boxes = self.ranks.totals(len(data.batch), len(data.skipped), boxed)
        self.model.knows_boxes |= bool(boxes and self.config.loss.box and self._has_queries)
        progress, share = self.progress, self.config.data.max_skipped_share
        progress.clips, progress.skipped = progress.clips + clips, progress.skipped + skipped
        tried = progress.clips + progress.skipped
        if not progress.clips or progress.skipped > share * max(tried, CLIPS_BEFORE_JUDGING):
            source = ", ".join(self.config.data.paths) or type(self.data).__name__
            raise InputError(
                f"{source}: {progress.skipped} of {tried} "
                f"clips could not be read, over data.max_skipped_share ({share:g}).\n"
                "Run hoi check on it to list them."
            )
        return clips


def _not_finite(step: int) -> InputError:
    return InputError(
        f"The loss or its gradient is not finite at step {step}. Earlier checkpoints are intact.\n"
        "Resume with a lower train.learning_rate. If it recurs at once, move the newest one away."
    )
