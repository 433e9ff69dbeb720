"""Pictures of what a model sees: masks, boxes and scores over time."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from torch import Tensor

from hoi_data.cues import Cues
from hoi_data.files import atomic
from hoi_data.video import Video
from hoi_model.sliding import Timeline

HAND, OBJECT = "#ff9d00", "#00d0ff"
LEGEND = "hands in orange, objects in blue"
CELL_INCHES = 1.25
MAX_CURVES = 10


def with_boxes(frame: Tensor | np.ndarray, hands: Iterable[Any], objects: Iterable[Any]) -> Any:
    """A uint8 [H, W, 3] frame with boxes, given as corners in fractions, drawn on it."""
    image = Image.fromarray(np.asarray(frame))
    pen, width = ImageDraw.Draw(image), max(round(min(image.size) / 100), 1)
    for boxes, colour in ((objects, OBJECT), (hands, HAND)):
        for box in boxes:
            left, top, right, bottom = np.asarray(box) * (image.size * 2)
            if right > left and bottom > top:
                pen.rectangle((left, top, right, bottom), outline=colour, width=width)
    return np.asarray(image)


def without_tubes(frame: Tensor | np.ndarray, dropped: Tensor) -> np.ndarray:
    """A square uint8 [S, S, 3] frame, with the bool [N] dropped tubes in light grey."""
    side = math.isqrt(len(dropped))
    cell = np.arange(len(frame)) * side // len(frame)
    hidden = dropped.view(side, side).numpy()[cell[:, None], cell]
    return np.where(hidden[..., None], np.uint8(225), np.asarray(frame))


def boxed_frames(video: Video, frames: range, cues: Cues) -> Iterator[np.ndarray]:
    """Each frame with the boxes of the nearest entry."""
    known, scale = np.array([cue.frame for cue in cues.frames]), cues.size * 2
    nearest = np.searchsorted((known[1:] + known[:-1]) / 2, frames)
    for entry, frame in zip(nearest, video.frames(frames), strict=True):
        cue = cues.frames[entry]
        boxes = ([np.divide(box, scale) for box in kind] for kind in (cue.hands, cue.objects))
        yield with_boxes(frame, *boxes)


def save_strips(path: Path, title: str, panels: Sequence[Mapping[str, Sequence[Any]]]) -> None:
    """Panels side by side. In each, a strip of frames stands under every caption."""
    rows, frames = len(panels[0]), len(next(iter(panels[0].values())))
    size = (CELL_INCHES * max(frames, 4) * len(panels) + 0.3, (CELL_INCHES + 0.3) * rows + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(textwrap.fill(title, int(12 * size[0])), fontsize=10, parse_math=False)
    grid = figure.subplots(rows, len(panels), squeeze=False)
    for column, panel in zip(grid.T, panels, strict=True):
        for axes, (caption, strip) in zip(column, panel.items(), strict=True):
            gap = np.full((len(strip[0]), len(strip[0]) // 32 + 1, 3), 255, np.uint8)
            axes.imshow(np.hstack([part for frame in strip for part in (gap, frame)][1:]))
            axes.set_title(caption, fontsize=9, loc="left", parse_math=False)
            axes.axis("off")
    _save(figure, path)


def save_timeline(path: Path, title: str, timeline: Timeline, texts: Sequence[str]) -> None:
    """The segments as a bar, above the score of each text that leads for longest."""
    segments = timeline.segments(texts)
    leads = timeline.scores.argmax(dim=1).bincount(minlength=len(texts))
    shown = (leads + timeline.scores.mean(dim=0) / 2).argsort(descending=True)[:MAX_CURVES].tolist()
    colours = {texts[text]: f"C{rank}" for rank, text in enumerate(shown)}
    figure = Figure(figsize=(11, 4), layout="constrained")
    bar, curves = figure.subplots(2, sharex=True, height_ratios=[1, 7])
    bar.broken_barh(
        [(segment.start, segment.end - segment.start) for segment in segments],
        (0, 1),
        facecolors=[colours.get(segment.text, "0.85") for segment in segments],
    )
    bar.set_title(title, loc="left", parse_math=False)
    bar.axis("off")
    lines = curves.plot(timeline.centres, timeline.scores[:, shown], marker=".")
    legend = figure.legend(lines, list(colours), loc="outside right upper", frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
    curves.set(xlabel="Seconds", ylabel="Cosine", xlim=(segments[0].start, segments[-1].end))
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110)
