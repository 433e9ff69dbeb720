"""What there is to see in each kind of training data."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from hoi_data.errors import InputError
from hoi_data.manifest import read_manifest
from hoi_data.training.base import TrainingSet
from hoi_data.training.egoclip import EgoClipSet
from hoi_data.training.generated import WorldSet
from hoi_data.training.manifests import ManifestSet
from hoi_data.training.prepared import PreparedSet
from hoi_data.training.seen import MAX_TEXTS, RECORD, Seen, clip_footage, ego4d_footage


def seen_in(data: TrainingSet) -> Seen:
    """Decodes nothing, and reads a few kilobytes of each video that a manifest names."""
    counts = pc.value_counts(data.table["text"])
    texts = counts.field("values").take(pc.array_sort_indices(counts.field("counts"), "descending"))
    texts = texts.filter(pc.not_equal(texts, ""))
    return replace(
        _footage(data),
        texts=tuple(texts[:MAX_TEXTS].to_pylist()),
        has_every_text=len(texts) <= MAX_TEXTS,
    )


def _footage(data: TrainingSet) -> Seen:
    if isinstance(data, ManifestSet):
        return Seen(footage=clip_footage(data.clips))
    if isinstance(data, EgoClipSet):
        return Seen(footage=ego4d_footage(data.uids, data.video_ids, data.starts, data.ends))
    if isinstance(data, WorldSet):
        return Seen(worlds=(data.world,))
    if isinstance(data, PreparedSet):
        return Seen.read(data.folder) if (data.folder / RECORD).exists() else _trace(data)
    return Seen.not_known(f"a {type(data).__name__} does not say which videos it reads")


def _trace(data: PreparedSet) -> Seen:
    """Data that was prepared without a history knows only the line that each clip came from."""
    if match := re.fullmatch(r"(.+), line (\d+)", data.name(0)):
        lines = [name.rpartition(" ")[2] for name in data.table["name"].to_pylist()]
        # The manifest's path is as it was typed, in a working folder that is not recorded.
        for folder in (Path(), *data.folder.absolute().parents):
            with suppress(InputError, KeyError):
                listed = {c.origin.rpartition(" ")[2]: c for c in read_manifest(folder / match[1])}
                clips = [listed[line] for line in lines]
                same = [clip.text for clip in clips] == data.table["text"].to_pylist()
                if same and all(clip.video.exists() for clip in clips):
                    return Seen(footage=clip_footage(clips))
    return Seen.not_known(f"{data.folder} does not record which videos it was prepared from")
