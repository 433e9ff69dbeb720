"""The total objective, Eq. 5 of the paper."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.profiler import record_function

from hoi_data import InputError
from hoi_encoder.layers import select_tubes
from hoi_hda import (
    assign,
    box_cost,
    box_loss,
    egonce_loss,
    egonce_positives,
    noun_cost,
    noun_loss,
    verb_loss,
)
from hoi_hda.boxes import is_present
from hoi_hda.losses import score_loss
from hoi_hda.pointing import box_coverage, pointing_loss
from hoi_mask import Mask, tubelet_sets
from hoi_mask.sampling import mask_from_noise, masked_count
from hoi_mask.strategies import PAPER_MIX, probabilities
from hoi_model.batch import Batch
from hoi_model.model import Encoding, HOIModel

TERMS = ("video_text", "noun", "verb", "box", "reconstruction")
EXTRA_TERMS = ("action", "pointing")
"""Those that the paper lacks. Their weights are 0 by default."""
SCORE = "box_score"
"""The score head's own loss. It trains nothing else, and is no part of the total."""


@dataclass
class MaskOptions:
    ratio: float = 0.5
    """0 switches masking and reconstruction off."""
    strategy: str = "mixed"
    """`mixed` draws a strategy for each clip, with the probabilities in `mix`."""
    mix: dict[str, float] = field(default_factory=lambda: {**PAPER_MIX, "random": 0.0})

    def __post_init__(self) -> None:
        try:
            probabilities(self.choice)
            masked_count(self.ratio, 1_000_000)
        except ValueError as error:
            raise InputError(f"mask: {error}") from None

    @property
    def choice(self) -> str | dict[str, float]:
        return self.mix if self.strategy == "mixed" else self.strategy


@dataclass
class LossOptions:
    """The weight of each term, then the readings of the paper that can be switched."""

    video_text: float = 0.2
    noun: float = 0.5
    verb: float = 0.3
    box: float = 1.0
    reconstruction: float = 1.0
    action: float = 0.0
    """Each clip against every text of the data, not just those of its batch."""
    pointing: float = 0.0
    """Teaches a decoder's pointers where the boxes are."""
    box_l1: float = 3.75
    box_giou: float = 1.5
    temperature: float = 0.07
    egonce_mean_of_logs: bool = False
    nouns_match_hands: bool = False
    noun_synonym_threshold: float | None = None
    reconstruction_sums_channels: bool = False

    def __post_init__(self) -> None:
        weights = [getattr(self, name) for name in (*TERMS, *EXTRA_TERMS, "box_l1", "box_giou")]
        if not all(weight >= 0 for weight in weights) or not self.temperature > 0:
            raise InputError("loss: weights must be from 0, and the temperature above 0.")


class Dictionaries(NamedTuple):
    """Embedded verbs [V, E], nouns [N, E] and whole texts [A, E]."""

    verbs: Tensor
    nouns: Tensor
    texts: Tensor


class Pass(NamedTuple):
    """A masked forward pass over a batch."""

    encoding: Encoding
    mask: Mask | None = None
    reconstruction_error: Tensor | None = None
    """[B], or None if nothing was reconstructed."""


class Objective:
    def __init__(self, model: HOIModel, mask: MaskOptions, loss: LossOptions) -> None:
        try:
            masked_count(mask.ratio, model.spec.video.tubes)
        except ValueError as error:
            raise InputError(f"mask: {error}") from None
        self.model, self.masking, self.options = model, mask, loss

    @record_function("mask")
    def mask(self, batch: Batch) -> Mask:
        size, patch_size = self.model.spec.video.image_size, self.model.spec.video.patch_size
        sets = tubelet_sets(
            batch.hand_boxes * size,
            batch.object_boxes * size,
            image_size=size,
            patch_size=patch_size,
        )
        return mask_from_noise(
            *sets, batch.noise, ratio=self.masking.ratio, strategy=self.masking.choice
        )

    def encode(self, batch: Batch, *, reconstruct: bool = True) -> Pass:
        """Run the model on the visible tubes. This is the part to put under autocast."""
        model, frames = self.model, batch.hand_boxes.shape[1]
        inputs = batch.frames
        if inputs.dtype == torch.uint8:
            inputs = model.normalise(inputs.permute(0, 1, 4, 2, 3))
            inputs = model.frozen_features(inputs) if model.spec.frozen_blocks else inputs
        if model.spec.probe:
            return Pass(model.from_frozen(inputs, frames))
        mask = self.mask(batch)
        if model.spec.frozen_blocks:
            encoding = model.from_frozen(inputs, frames, mask.visible)
        else:
            encoding = model(inputs, mask.visible)
        wanted = reconstruct and self.options.reconstruction and mask.masked.numel()
        if not wanted or model.reconstruction is None:
            return Pass(encoding, mask)
        with record_function("reconstruction"):
            error = model.reconstruction.loss(
                model.reconstruction(encoding.tokens, *mask),
                self._dropped(inputs, frames, mask.masked),
                sum_channels=self.options.reconstruction_sums_channels,
            )
        return Pass(encoding, mask, error)

    @torch.no_grad()
    def _dropped(self, inputs: Tensor, frames: int, masked: Tensor) -> Tensor:
        """The [B, T, m, D] tokens that the mask took away, which are to be reconstructed."""
        video = self.model.video
        if not self.model.spec.frozen_blocks:
            return video.embed_patches(inputs, masked)
        tokens = select_tubes(video.patch_tokens(inputs, frames), masked)
        return F.layer_norm(tokens, tokens.shape[-1:])  # They grow from block to block.

    @record_function("losses")
    def video_text(self, video: Tensor, text: Tensor, verbs: Tensor, nouns: Tensor) -> Tensor:
        """EgoNCE on [B, E] embeddings and multi-hot labels. It alone needs the whole batch."""
        return egonce_loss(
            video,
            text,
            egonce_positives(verbs, nouns),
            temperature=self.options.temperature,
            mean_of_logs=self.options.egonce_mean_of_logs,
        )

    @record_function("losses")
    def clip_terms(
        self, batch: Batch, done: Pass, dictionaries: Dictionaries, counts: Tensor
    ) -> dict[str, Tensor]:
        """This batch's share of the other terms that apply, unweighted, of `SCORE` and `box_iou`.

        `counts` is `Batch.counts` for the global batch, so the shares of all its parts add up to
        its mean.
        """
        clips, *_, text_count = counts.clamp(min=1)
        terms = {}
        if done.encoding.queries is not None:
            terms = self._decoder_terms(batch, done.encoding, dictionaries, counts)
        if done.reconstruction_error is not None:
            terms["reconstruction"] = done.reconstruction_error.sum() / clips
        if done.encoding.pointing is not None and done.mask is not None:
            roles = batch.hand_boxes, batch.object_boxes[:, :, :1]  # The first is acted on.
            areas = [box_coverage(boxes, self.model.spec.video.tubes) for boxes in roles]
            coverage = select_tubes(torch.stack(areas, dim=-1), done.mask.visible)
            terms["pointing"] = pointing_loss(done.encoding.pointing, coverage) / clips
        if len(dictionaries.texts):
            video, texts = F.normalize(done.encoding.video.float()), F.normalize(dictionaries.texts)
            logits = video @ texts.T / self.options.temperature
            errors = F.cross_entropy(logits, batch.text_targets, ignore_index=-1, reduction="sum")
            terms["action"] = errors / text_count
        return terms

    def _decoder_terms(
        self, batch: Batch, encoding: Encoding, dictionaries: Dictionaries, counts: Tensor
    ) -> dict[str, Tensor]:
        options, layout = self.options, self.model.spec.decoder
        assert layout and encoding.queries is not None and encoding.boxes is not None
        hands, objects = layout.hands, layout.objects
        queries, boxes = encoding.queries.float(), encoding.boxes
        verbs, nouns, _ = dictionaries
        _, hand_count, object_count, noun_count, verb_count, _ = counts.clamp(min=1)
        namers = queries[:, :-1] if options.nouns_match_hands else queries[:, objects]
        with record_function("matcher"):
            hand_match, object_match, noun_match = assign(
                box_cost(boxes[:, :, hands], batch.hand_boxes),
                box_cost(boxes[:, :, objects], batch.object_boxes),
                noun_cost(namers, nouns, batch.noun_targets),
            )
        hand = box_loss(boxes[:, :, hands], batch.hand_boxes, hand_match)
        thing = box_loss(boxes[:, :, objects], batch.object_boxes, object_match)
        terms = {"box": options.box_l1 * (hand.l1 / hand_count + thing.l1 / object_count)}
        terms["box"] += options.box_giou * (hand.giou / hand_count + thing.giou / object_count)
        box_count = (counts[1] + counts[2]).clamp(min=1)
        terms["box_iou"] = (hand.iou + thing.iou) / box_count
        if (scores := encoding.scores) is not None:
            errors = score_loss(scores[..., hands], batch.hand_boxes, hand_match)
            errors += score_loss(scores[..., objects], batch.object_boxes, object_match)
            # A frame without any box may simply not have been annotated.
            known = is_present(torch.cat([batch.hand_boxes, batch.object_boxes], dim=2)).any(dim=2)
            terms[SCORE] = (errors * known).sum() / box_count
        if len(nouns):
            terms["noun"] = noun_loss(
                namers,
                nouns,
                batch.noun_targets,
                noun_match,
                temperature=options.temperature,
                synonym_threshold=options.noun_synonym_threshold,
            ).div(noun_count)
        if len(verbs):
            by_hand, by_object = (
                verb_loss(queries[:, role], verbs, batch.verbs, temperature=options.temperature)
                for role in (hands, objects)
            )
            terms["verb"] = (by_hand + by_object) / verb_count
        return terms

    def total(self, terms: dict[str, Tensor]) -> Tensor:
        """The weighted sum of whichever terms are given."""
        given = (name for name in (*TERMS, *EXTRA_TERMS) if name in terms)
        return sum((getattr(self.options, name) * terms[name] for name in given), torch.zeros(()))
