"""The frames that results keep, so that a report needs no access to the videos."""

import base64
import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from hoi_data.overlapping import map_ahead
from hoi_data.video import segment_middles
from hoi_eval.predictions import Prediction
from hoi_eval.shots import Input

STRIP_FRAMES = 4
STRIP_HEIGHT = 112
COMMON_SAMPLES = 16
OWN_SAMPLES = 6

Show = Callable[[Input], dict[str, str]]


def shown(item: Input, decoder: str) -> dict[str, str]:
    """A `text`, or a strip of frames as a `jpeg` in base64."""
    if isinstance(item, str):
        return {"text": item}
    frames = item.read(decoder).numpy()
    picked = frames[segment_middles(0, len(frames), min(STRIP_FRAMES, len(frames)))]
    strip = Image.fromarray(np.concatenate(picked, axis=1))
    strip.thumbnail((strip.width, STRIP_HEIGHT))
    strip.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return {"jpeg": base64.b64encode(jpeg.getvalue()).decode()}


def pictured(predictions: Sequence[Prediction], tasks: Sequence[str], show: Show) -> dict[str, Any]:
    """By id and task, the model's `answers` to every sample; and the `samples` that have frames.

    Which models this one will be compared with is not known yet. So the frames are of some samples
    that every model keeps, and of some of this one's successes and failures, however rare.
    """
    by_id: dict[str, list[Prediction]] = defaultdict(list)
    for each in predictions:
        if each.task in tasks and isinstance(each.answer, str):
            by_id[each.id].append(each)
    drawn = sorted(by_id, key=lambda name: hashlib.sha256(ascii(name).encode()).digest())
    kept = drawn[:COMMON_SAMPLES]
    for outcome in (0, 1):
        own = (name for name in drawn if any(each.correct == outcome for each in by_id[name]))
        kept += list(own)[:OWN_SAMPLES]

    def sample(name: str) -> dict[str, Any]:
        views = {each.task: show(each.given) for each in by_id[name]}
        return {"answer": by_id[name][0].answer, "views": views}

    kept = list(dict.fromkeys(kept))
    return {
        "samples": dict(zip(kept, map_ahead(sample, kept), strict=True)),
        "answers": {
            name: {each.task: (each.prediction, each.correct, each.tied) for each in own}
            for name, own in by_id.items()
        },
    }
