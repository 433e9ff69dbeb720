"""Which texts fit a clip best."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from hoi_predict.candidates import texts_for
from hoi_predict.clips import Source, one_clip
from hoi_predict.scoring import Model, Scorer
from hoi_predict.settings import DEFAULTS, Settings


@dataclass(frozen=True)
class Match:
    text: str
    score: float
    """The cosine of the clip and the text, or what the model's own `score` gives."""


def rank(
    model: Model,
    video: Source,
    texts: Sequence[str] | None = None,
    *,
    settings: Settings = DEFAULTS,
) -> list[Match]:
    """Every text with its score for one clip, the best first. By default, the model's own texts."""
    clip, scorer = one_clip(video, settings.fps), Scorer.of(model, settings)
    texts = texts_for(scorer, clip, texts)
    frames = clip.read_frames(count=scorer.frames, decoder=settings.video_decoder)
    return best_first(texts, scorer.score([frames], texts)[0])


def best_first(texts: Sequence[str], scores: Tensor, top: int | None = None) -> list[Match]:
    order = scores.argsort(descending=True, stable=True)[:top].tolist()
    return [
        Match(texts[row], score) for row, score in zip(order, scores[order].tolist(), strict=True)
    ]
