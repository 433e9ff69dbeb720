"""The clips of a manifest, for training."""

from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from hoi_data.clips import Clip
from hoi_data.cues import read_cues
from hoi_data.datasets.taxonomy import read_taxonomy, spoken
from hoi_data.errors import InputError
from hoi_data.training.base import LABELS, Sampling
from hoi_data.training.videos import Plan, VideoSet
from hoi_data.video import Video


class ManifestSet(VideoSet):
    def __init__(
        self,
        clips: Sequence[Clip],
        verb_taxonomy: Path | None = None,
        noun_taxonomy: Path | None = None,
    ) -> None:
        verbs, verb_ids = _dictionary(clips, "verb", verb_taxonomy)
        nouns, noun_ids = _dictionary(clips, "noun", noun_taxonomy)
        groups = _numbered(clip.group or clip.video for clip in clips)
        texts = [clip.text for clip in clips]
        super().__init__(pa.table([texts, verb_ids, noun_ids, groups], schema=LABELS), verbs, nouns)
        self.clips = clips
        self.video_ids = _numbered((clip.video, clip.fps) for clip in clips)
        self.synthetic = all(clip.synthetic for clip in clips)

    def name(self, index: int) -> str:
        return self.clips[index].origin or self.clips[index].id

    def check_sampling(self, sampling: Sampling) -> None:
        if not any(clip.text for clip in self.clips):
            raise InputError(f"{self.name(0)}: no clip has a narration. Add a text column.")

    def open(self, index: int, sampling: Sampling) -> Video:
        return self.clips[index].open(decoder=sampling.decoder)

    def plan(self, index: int, video: Video, sampling: Sampling) -> Plan:
        clip = self.clips[index]
        if not clip.text:
            raise InputError("text is empty. Training needs a narration for each clip.")
        indices = video.sample(sampling.frames, clip.start, clip.end)
        return Plan.of(indices, read_cues(clip.cues) if clip.cues else None, sampling)

    def has_boxes(self, index: int, sampling: Sampling) -> bool:
        return self.clips[index].cues is not None and super().has_boxes(index, sampling)

    def verify(self, index: int, video: Video) -> None:
        if (path := self.clips[index].cues) is None:
            return
        for cue in read_cues(path).frames:
            if cue.frame >= video.frame_count:
                raise InputError(
                    f"{path}: names frame {cue.frame}, but the video has {video.frame_count}. "
                    "Count frames from 0."
                )
            for mask in filter(None, (cue.hand_mask, cue.object_mask)):
                if not mask.is_file():
                    raise InputError(f"{path}, frame {cue.frame}: {mask} is missing. Restore it.")


def _dictionary(
    clips: Sequence[Clip], kind: str, taxonomy: Path | None
) -> tuple[list[str], list[list[int]]]:
    """The verb or noun dictionary, and each clip's rows in it."""
    labels = [list(dict.fromkeys(map(spoken, getattr(clip, f"{kind}s")))) for clip in clips]
    words = read_taxonomy(taxonomy) if taxonomy else sorted({w for row in labels for w in row})
    rows = {word: row for row, word in enumerate(words)}

    def ids(clip: Clip, own: list[str]) -> list[int]:
        number = getattr(clip, f"{kind}_class") if taxonomy else None
        # A class id speaks for the main label, which may be any synonym.
        named = own if number is None else own[1:]
        if (number or 0) >= max(len(words), 1) or not rows.keys() >= set(named):
            raise InputError(
                f"{clip.origin}: a {kind} is not in {taxonomy}. Correct it, or add {kind}_class."
            )
        main = [] if number is None else [number]
        return list(dict.fromkeys(main + [rows[word] for word in named]))

    return words, [ids(clip, own) for clip, own in zip(clips, labels, strict=True)]


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
