"""Many clips in one call, and the folder of files that it leaves."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hoi_data import Clip, InputError, write_cues, write_manifest
from hoi_data.files import StrPath, is_empty, safe_name, write_json
from hoi_model.prediction import require_boxes
from hoi_predict import explaining
from hoi_predict.boxes import find_boxes
from hoi_predict.candidates import default_texts, given_texts, nothing_to_rank
from hoi_predict.clips import Source, all_clips, for_each_clip
from hoi_predict.ranking import rank
from hoi_predict.results import Prediction, Predictions
from hoi_predict.scoring import Model, Scorer
from hoi_predict.segmenting import segment
from hoi_predict.settings import DEFAULTS, Settings
from hoi_predict.timeline import Segment

RECORD = "predictions.json"
SUFFIXES = {
    "explanation": "png",
    "timeline": "png",
    "segments": "csv",
    "cues": "json",
    "boxes": "mp4",
}


def predict(
    model: Model,
    videos: Source | Iterable[Source],
    texts: Sequence[str] | None = None,
    *,
    texts_file: StrPath | None = None,
    noun: str | None = None,
    verbs: Sequence[str] | None = None,
    top: int = 5,
    segments: bool = False,
    boxes: bool = False,
    explain: bool = False,
    out: StrPath | None = None,
    settings: Settings = DEFAULTS,
) -> Predictions:
    """Rank texts for each clip and keep the `top`; on request, segment, box and explain it too.

    The texts are `texts` and those in `texts_file`; or each of `verbs`, by default the model's,
    with `noun`; or else the clips' or the model's own. Files are written only if `out` names a
    folder, which must be empty. Among several clips, one that cannot be read is skipped.
    """
    if top < 1:
        raise InputError(f"top is {top}. Keep 1 text or more.")
    clips, given = all_clips(videos, settings.fps), given_texts(texts, texts_file, noun, verbs)
    scorer = Scorer.of(model, settings)
    if boxes or explain:
        ours = scorer.ours()
        if boxes or not all(clip.cues for clip in clips):
            require_boxes(ours)
    ranked, origin = given or default_texts(scorer, clips, noun) or ([], "")
    if not ranked and (segments or explain or not boxes):
        raise nothing_to_rank(scorer)
    folder = Path(out) if out else None
    if folder and not is_empty(folder):
        raise InputError(f"{folder}: is not empty. Choose another folder.")

    def predict_one(clip: Clip) -> Prediction:
        files = _Files(folder, clip)
        ranking = rank(scorer, clip, ranked, settings=settings)[:top] if ranked else []
        why, parts, cues = None, [], None
        if explain:
            best, picture = [match.text for match in ranking], files.add("explanation")
            why = explaining.explain(scorer, clip, best, noun=noun, draw=picture, settings=settings)
        if segments:
            picture = files.add("timeline")
            parts = segment(scorer, clip, ranked, draw=picture, settings=settings).segments
            if manifest := files.add("segments"):
                write_manifest(manifest, _as_clips(parts, clip))
        if boxes:
            cue_file, drawing = files.add("cues"), files.add("boxes")
            cues = find_boxes(scorer, clip, noun=noun, draw=drawing, settings=settings)
            if cue_file:
                write_cues(cue_file, cues)
        return Prediction(
            clip=clip,
            ranking=ranking,
            explanation=why,
            segments=parts,
            boxes=cues,
            files=files.paths,
        )

    if len(clips) > 1:
        done, skipped = for_each_clip(clips, "Predicting", predict_one)
    else:  # With nothing else to do, a fault is an error.
        done, skipped = {clips[0].id: predict_one(clips[0])}, {}
    predictions = Predictions(
        model=scorer.name,
        measure=scorer.measure,
        texts=ranked,
        texts_from=origin,
        clips=list(done.values()),
        skipped=skipped,
    )
    if folder and done:
        write_json(folder / RECORD, predictions.to_dict())
    return predictions


class _Files:
    """The names of one clip's files. Without a folder there are none."""

    def __init__(self, folder: Path | None, clip: Clip) -> None:
        self.folder, self.stem = folder, safe_name(clip.id)
        self.paths: dict[str, Path] = {}

    def add(self, kind: str) -> Path | None:
        if self.folder:
            self.paths[kind] = self.folder / f"{self.stem}.{kind}.{SUFFIXES[kind]}"
        return self.paths.get(kind)


def _as_clips(segments: Sequence[Segment], whole: Clip) -> list[Clip]:
    """Rows for a manifest, marked as labelled by a model."""
    return [
        Clip(
            id=f"{whole.id}_{number}",
            video=whole.video,
            fps=whole.fps,
            text=part.text,
            start=round(part.start, 3),
            end=round(part.end, 3),
            extra={"score": round(part.score, 4), "text_source": "model"},
        )
        for number, part in enumerate(segments)
    ]
