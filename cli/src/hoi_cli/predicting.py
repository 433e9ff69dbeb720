"""The work of `hoi predict` on one clip, and the files that it leaves."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hoi_cli import pictures
from hoi_data import Clip, InputError, write_manifest, write_video
from hoi_data.cues import read_cues, write_cues
from hoi_data.files import safe_name
from hoi_data.resize import resize_boxes, resize_to_bytes
from hoi_data.training import Sampling
from hoi_data.video import Video
from hoi_model import HOIModel, prediction, sliding

PICTURE_SIDE = 224
PICTURE_FRAMES = 8
FOLDER_FPS = 12
"""The rate at which a folder of frames that has none is played."""


@dataclass(kw_only=True)
class Predictor:
    model: HOIModel
    name: str
    texts: list[str]
    noun: str | None
    top: int
    frames: int
    window: float
    stride: float
    decoder: str
    folder: Path

    @cached_property
    def embedded_texts(self) -> Tensor:
        return self.model.embed_texts(self.texts)

    def run(self, clip: Clip, *, boxes: bool, segments: bool, explain: bool) -> dict[str, Any]:
        video = clip.open(decoder=self.decoder)
        result: dict[str, Any] = {"id": clip.id, "video": str(clip.video)}
        files: dict[str, Path] = {}

        def file(kind: str, suffix: str) -> Path:
            return files.setdefault(kind, self.folder / f"{safe_name(clip.id)}.{kind}.{suffix}")

        if self.texts:
            indices = video.sample(self.frames, clip.start, clip.end)
            frames = video.read(indices)
            [scores] = self.model.embed_videos([frames]) @ self.embedded_texts.T
            best = scores.argsort(descending=True, stable=True)[: self.top].tolist()
            result["ranking"] = [{"text": self.texts[i], "score": float(scores[i])} for i in best]
            if explain:
                texts, picture = [self.texts[i] for i in best], file("explanation", "png")
                result["explanation"] = self._explain(clip, indices, frames, texts, picture)
        if segments:
            paths = file("timeline", "png"), file("segments", "csv")
            result["segments"] = self._segments(clip, video, *paths)
        if boxes:
            self._boxes(clip, video, file("cues", "json"), file("boxes", "mp4"))
        return result | {"files": {kind: str(path) for kind, path in files.items()}}

    def _segments(self, clip: Clip, video: Video, plot: Path, manifest: Path) -> list[Any]:
        spans = sliding.windows(clip, video, self.window, self.stride)
        timeline = sliding.score_windows(self.model, video, spans, self.embedded_texts, self.frames)
        segments = timeline.segments(self.texts)
        pictures.save_timeline(plot, clip.id, timeline, self.texts)
        rows = [
            Clip(
                id=f"{clip.id}_{number}",
                video=clip.video,
                fps=clip.fps,
                text=segment.text,
                start=round(segment.start, 3),
                end=round(segment.end, 3),
                extra={"score": round(segment.score, 4), "text_source": "model"},
            )
            for number, segment in enumerate(segments)
        ]
        write_manifest(manifest, rows)
        return [asdict(segment) for segment in segments]

    def _boxes(self, clip: Clip, video: Video, cue_file: Path, drawing: Path) -> None:
        timed = video.fps is not None
        spans = sliding.windows(clip, video, self.window, self.window) if timed else [(None, None)]
        cues = sliding.detect_windows(
            self.model, video, spans, self.frames, self.noun or clip.noun or None
        )
        write_cues(cue_file, replace(cues, labelled_by=f"model:{self.name}"))
        drawn = pictures.boxed_frames(video, video.span(clip.start, clip.end), cues)
        write_video(drawing, drawn, fps=video.fps or FOLDER_FPS, crf=20)

    def _explain(
        self, clip: Clip, indices: list[int], frames: Tensor, texts: list[str], picture: Path
    ) -> dict[str, Any]:
        if clip.cues:
            # Every box counts here, so there is room for more than training takes.
            found = read_cues(clip.cues).boxes(
                indices, max_gap=Sampling.max_cue_gap, hands=8, objects=8
            )
            if not any(part.any() for part in found):
                raise InputError(f"{clip.cues}: has no box near the frames {indices}. Add some.")
            boxes = prediction.Boxes(*map(torch.from_numpy, found))
        else:
            boxes = prediction.detect(self.model, frames, self.noun or clip.noun or None)
        scores, dropped = prediction.explain(self.model, frames, texts, boxes)

        mode, step = self.model.spec.preprocessing.resize, -(len(frames) // -PICTURE_FRAMES)
        seen = resize_to_bytes(frames[::step], PICTURE_SIDE, mode)
        placed = (resize_boxes(b[::step], frames.shape[2], frames.shape[1], mode) for b in boxes)
        drawn = list(map(pictures.with_boxes, seen, *placed))
        strips = {
            f"{way.replace('_', ' ').capitalize()}: {scores[way][0]:.3f}": [
                pictures.without_tubes(frame, tubes) for frame in drawn
            ]
            for way, tubes in dropped.items()
        }
        pictures.save_strips(picture, f'Cosine with "{texts[0]}"; {pictures.LEGEND}', [strips])
        return {
            "boxes": "given" if clip.cues else "predicted",
            "tubes_dropped": {way: int(tubes.sum()) for way, tubes in dropped.items()},
            "scores": [
                {"text": text, **{way: float(scores[way][row]) for way in scores}}
                for row, text in enumerate(texts)
            ],
        }
