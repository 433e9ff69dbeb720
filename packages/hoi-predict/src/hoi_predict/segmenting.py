"""What happens when in a recording."""

from collections.abc import Sequence

import torch

from hoi_data.files import StrPath
from hoi_data.progress import track
from hoi_predict.candidates import texts_for
from hoi_predict.clips import Source, one_clip
from hoi_predict.pictures import draw_timeline
from hoi_predict.scoring import Model, Scorer
from hoi_predict.settings import DEFAULTS, Settings
from hoi_predict.sliding import windows
from hoi_predict.timeline import Timeline


def segment(
    model: Model,
    video: Source,
    texts: Sequence[str] | None = None,
    *,
    draw: StrPath | None = None,
    settings: Settings = DEFAULTS,
) -> Timeline:
    """Score the texts in a window that slides along one clip. `draw` names a picture to write."""
    clip, scorer = one_clip(video, settings.fps), Scorer.of(model, settings)
    texts, opened = texts_for(scorer, clip, texts), clip.open(decoder=settings.video_decoder)
    stride = settings.window / 2 if settings.stride is None else settings.stride
    spans = windows(clip, opened, settings.window, stride)
    looks = (opened.read(opened.sample(scorer.frames, *span)) for span in track(spans, "Sliding"))
    scores = torch.cat([scorer.score([frames], texts) for frames in looks])
    timeline = Timeline(windows=spans, texts=texts, scores=scores.numpy())
    if draw:
        draw_timeline(draw, clip.id, timeline, scorer.measure)
    return timeline
