"""`hoi prepare`: decode each video once, and pack what training samples from it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyarrow as pa
import torch

from hoi_data.errors import InputError
from hoi_data.files import StrPath, atomic, remove_partials, write_json
from hoi_data.progress import track
from hoi_data.resize import resize_to_bytes
from hoi_data.training import prepared
from hoi_data.training.base import LABELS, Sampling, TrainingSet
from hoi_data.training.parallel import parallel_map
from hoi_data.training.videos import Plan, VideoSet
from hoi_data.video import Video

CLIPS_PER_SHARD = (16, 8192)
SHARDS_WANTED = 32
JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


class Prepared(NamedTuple):
    clips: int
    skipped: list[str]
    """A message for each clip that was left out."""
    shards: int
    shards_reused: int


def prepare(
    data: TrainingSet, out: StrPath, sampling: Sampling, *, lossless: bool = False, workers: int = 1
) -> Prepared:
    """Write `data` to the folder `out`. Shards that an earlier call finished are kept."""
    if not isinstance(data, VideoSet):
        raise InputError("This data is already prepared. Give a manifest or an EgoClip folder.")
    data.check_sampling(sampling)
    out, shards = Path(out), _shards(data)
    _claim(out, data, sampling, lossless)
    missing = [job for job in enumerate(shards) if not prepared.shard_path(out, job[0]).exists()]
    if missing:
        (out / prepared.INDEX).unlink(missing_ok=True)
    write = partial(_write_shard, data, out, sampling, lossless)
    for _ in track(parallel_map(write, missing, workers), "Preparing", len(missing)):
        pass
    clips, skipped = _write_index(data, out, len(shards))
    return Prepared(clips, skipped, len(shards), len(shards) - len(missing))


def _shards(data: VideoSet) -> list[list[np.ndarray]]:
    """Whole videos in each shard. The split does not depend on the workers, so they may change."""
    size = np.clip(len(data) // SHARDS_WANTED, *CLIPS_PER_SHARD)
    shards: list[list[np.ndarray]] = []
    filled = size
    for clips in data.by_video():
        if filled >= size:
            shards.append([])
            filled = 0
        shards[-1].append(clips)
        filled += len(clips)
    return shards


def _claim(out: Path, data: VideoSet, sampling: Sampling, lossless: bool) -> None:
    record = {
        "format_version": prepared.FORMAT_VERSION,
        "source_digest": data.digest(),
        "sampling": asdict(replace(sampling, decoder="pyav")),
        "image_format": "png" if lossless else "jpeg",
        "synthetic": data.synthetic,
        "verbs": data.verbs,
        "nouns": data.nouns,
    }
    remove_partials(out)
    if (out / prepared.RECORD).exists():
        if prepared.read_record(out) != record:
            raise InputError(f"{out}: holds other data or settings. Choose another folder.")
    elif out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty. Choose another folder.")
    write_json(out / prepared.RECORD, record)


def _write_shard(
    data: VideoSet, out: Path, sampling: Sampling, lossless: bool, job: tuple[int, list[np.ndarray]]
) -> None:
    shard, videos = job
    skipped: list[str] = []
    rows = (row for clips in videos for row in _rows(data, clips, sampling, lossless, skipped))
    path = prepared.shard_path(out, shard)
    with atomic(path) as file, pa.ipc.new_file(str(file), prepared.SHARD) as writer:
        while batch := list(islice(rows, prepared.ROWS_PER_BATCH)):
            writer.write_batch(pa.RecordBatch.from_pylist(batch, prepared.SHARD))
        # A last, empty batch says what was left out, so that the two are written together.
        end = pa.RecordBatch.from_pylist([], prepared.SHARD)
        writer.write_batch(end, custom_metadata={"skipped": json.dumps(skipped)})


def _rows(
    data: VideoSet, clips: np.ndarray, sampling: Sampling, lossless: bool, skipped: list[str]
) -> Iterator[dict[str, Any]]:
    """The rows for the clips of one video."""
    plans: dict[int, Plan] = {}
    video = None
    for index in clips.tolist():
        try:
            video = video or data.open(index, sampling)
            plan = data.plan(index, video, sampling)
            video.check(plan.indices)
            plans[index] = plan
        except InputError as error:
            skipped.append(f"{data.name(index)}: {error}")
    if video is None:
        return
    images = _Images(video, sampling, lossless)
    # If this one pass meets damage, each clip beyond it tries again alone.
    with suppress(InputError):
        images.decode([frame for plan in plans.values() for frame in plan.indices])
    for index, plan in plans.items():
        try:
            frames = images.decode(plan.indices)
        except InputError as error:
            skipped.append(f"{data.name(index)}: {error}")
            continue
        boxes = (part.flatten().numpy() for part in plan.resized_boxes(*images.size, sampling))
        yield dict(zip(prepared.SHARD.names, (index, frames, *boxes), strict=True))


class _Images:
    """A video's frames, resized and compressed, each decoded at most once."""

    size: tuple[int, int]

    def __init__(self, video: Video, sampling: Sampling, lossless: bool) -> None:
        self.video, self.sampling = video, sampling
        self.format = (".png", ()) if lossless else (".jpg", JPEG)
        self.done: dict[int, bytes] = {}

    def decode(self, indices: list[int]) -> list[bytes]:
        wanted = sorted({index for index in indices if index not in self.done})
        for index, frame in zip(wanted, self.video.frames(wanted) if wanted else (), strict=True):
            self.size = frame.shape[1], frame.shape[0]
            pixels = torch.from_numpy(frame)[None]
            small = resize_to_bytes(pixels, self.sampling.size, self.sampling.resize)[0].numpy()
            suffix, settings = self.format
            self.done[index] = cv2.imencode(suffix, small[..., ::-1], settings)[1].tobytes()
        return [self.done[index] for index in indices]


def _write_index(data: VideoSet, out: Path, shards: int) -> tuple[int, list[str]]:
    """Write the labels in the source's order, with where each clip is. This finishes the folder."""
    places, skipped = np.full((len(data), 2), -1, np.int32), []
    for shard in range(shards):
        reader = prepared.open_arrow(prepared.shard_path(out, shard))
        clips = reader.read_all()["clip"].to_numpy()
        places[clips, 0], places[clips, 1] = shard, np.arange(len(clips))
        _, notes = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
        skipped += json.loads(notes[b"skipped"])
    kept = np.flatnonzero(places[:, 0] >= 0)
    if not len(kept):
        for shard in range(shards):
            prepared.shard_path(out, shard).unlink()
        raise InputError(f"No clip could be read. The first: {skipped[0]}")
    write_json(out / "skipped.json", skipped)
    table = data.table.select(LABELS.names).take(kept)
    table = table.append_column("name", pa.array(map(data.name, kept.tolist()), pa.string()))
    for name, column in zip(("shard", "row"), places[kept].T, strict=True):
        table = table.append_column(name, pa.array(column))
    with atomic(out / prepared.INDEX) as file, pa.ipc.new_file(str(file), table.schema) as writer:
        writer.write_table(table)
    return len(kept), skipped
