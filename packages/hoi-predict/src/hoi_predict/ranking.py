"""Which texts fit a clip best."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    [scores] = scorer.score([frames], texts).tolist()
    return sorted(map(Match, texts, scores), key=lambda match: -match.score)
