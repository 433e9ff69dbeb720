"""Our own loss terms. Each gives [B] values whose mean over the global batch is its equation."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hoi_encoder import select_tubes
from hoi_hda import box_loss, egonce_loss, egonce_positives, noun_loss, verb_loss
from hoi_hda.boxes import is_present
from hoi_hda.losses import BoxLoss, score_loss
from hoi_hda.pointing import box_coverage, pointing_loss
from hoi_model.losses import ForwardPass, Loss, WholeBatch
from hoi_model.options import LossOptions

SCORE = "box_score"
"""The score head's own loss. It trains nothing else, and is no part of the total."""


def our_losses(options: LossOptions) -> dict[str, Loss]:
    """The paper's five terms, two that it lacks, and two figures that the total leaves out."""
    weighted = (noun, verb, box, reconstruction, action, pointing)
    return {
        "video_text": Loss(video_text, options.video_text, whole_batch=True),
        **{term.__name__: Loss(term, getattr(options, term.__name__)) for term in weighted},
        SCORE: Loss(box_score, 0),
        "box_iou": Loss(box_iou, 0),
    }


def video_text(batch: WholeBatch) -> Tensor:
    """EgoNCE, Eq. 4."""
    return egonce_loss(
        batch.video,
        batch.text,
        egonce_positives(batch.verbs, batch.nouns),
        temperature=batch.options.temperature,
        mean_of_logs=batch.options.egonce_mean_of_logs,
        anchors=batch.original if batch.options.egonce_original_anchors else None,
    )


def noun(step: ForwardPass) -> Tensor:
    """Eq. 6."""
    if step.encoding.queries is None or not len(step.texts.nouns):
        return _nothing(step)
    errors = noun_loss(
        step.noun_queries,
        step.texts.nouns,
        step.batch.noun_targets,
        step.matches.nouns,
        temperature=step.options.temperature,
        synonym_threshold=step.options.noun_synonym_threshold,
        per_clip=True,
    )
    return errors * _per(step.counts.nouns, step)


def verb(step: ForwardPass) -> Tensor:
    """Eq. 7: the hands' queries and the objects' must each name the verb."""
    if step.encoding.queries is None or not len(step.texts.verbs):
        return _nothing(step)
    dictionary, verbs, temperature = step.texts.verbs, step.batch.verbs, step.options.temperature
    by_hand, by_object = (
        verb_loss(queries, dictionary, verbs, temperature=temperature, per_clip=True)
        for queries in (step.hand_queries, step.object_queries)
    )
    return (by_hand + by_object) * _per(step.counts.verbs, step)


def box(step: ForwardPass) -> Tensor:
    """Eq. 1, for hands and for objects, each averaged over its own boxes."""
    if step.encoding.queries is None:
        return _nothing(step)
    hands, objects = (
        step.options.box_l1 * errors.l1 + step.options.box_giou * errors.giou
        for errors in _box_errors(step)
    )
    return hands * _per(step.counts.hands, step) + objects * _per(step.counts.objects, step)


def reconstruction(step: ForwardPass) -> Tensor:
    return _nothing(step) if step.reconstruction_error is None else step.reconstruction_error


def action(step: ForwardPass) -> Tensor:
    """Cross-entropy over every text of the data."""
    if not len(step.texts.actions):
        return _nothing(step)
    cosines = F.normalize(step.encoding.video.float()) @ F.normalize(step.texts.actions).T
    logits, targets = cosines / step.options.temperature, step.batch.text_targets
    errors = F.cross_entropy(logits, targets, ignore_index=-1, reduction="none")
    return errors * _per(step.counts.actions, step)


def pointing(step: ForwardPass) -> Tensor:
    """Tells the pointers which tubes the hands, and the object acted on, cover."""
    if (logits := step.encoding.pointing) is None or step.mask is None:
        return _nothing(step)
    grid, roles = step.model.spec.video, (step.batch.hand_boxes, step.batch.object_boxes[:, :, :1])
    coverage = torch.stack([box_coverage(boxes, grid.tubes) for boxes in roles], dim=-1)
    by_token = torch.stack([frames.sum(dim=1) for frames in coverage.split(grid.tubelet, 1)], dim=1)
    return pointing_loss(logits, select_tubes(by_token, step.mask.visible))


def box_score(step: ForwardPass) -> Tensor:
    if (scores := step.encoding.scores) is None or not (layout := step.model.spec.decoder):
        return _nothing(step)
    hands, objects = step.batch.hand_boxes, step.batch.object_boxes
    errors = score_loss(scores[..., layout.hands], hands, step.matches.hands)
    errors += score_loss(scores[..., layout.objects], objects, step.matches.objects)
    # A frame without any box may simply not have been annotated.
    known = is_present(torch.cat([hands, objects], dim=2)).any(dim=2)
    return (errors * known).sum(dim=1) * _per(step.counts.hands + step.counts.objects, step)


@torch.no_grad()
def box_iou(step: ForwardPass) -> Tensor:
    if step.encoding.queries is None:
        return _nothing(step)
    hands, objects = _box_errors(step)
    return (hands.iou + objects.iou) * _per(step.counts.hands + step.counts.objects, step)


def _box_errors(step: ForwardPass) -> tuple[BoxLoss, BoxLoss]:
    batch, matches = step.batch, step.matches
    return (
        box_loss(step.hand_boxes, batch.hand_boxes, matches.hands, per_clip=True),
        box_loss(step.object_boxes, batch.object_boxes, matches.objects, per_clip=True),
    )


def _per(count: Tensor, step: ForwardPass) -> Tensor:
    """Turns the mean over clips that every term gets into a mean over `count` things."""
    return step.counts.clips / count.clamp(min=1)


def _nothing(step: ForwardPass) -> Tensor:
    return torch.zeros_like(step.batch.noise[:, 0])
