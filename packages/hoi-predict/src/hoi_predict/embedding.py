"""Clips as vectors, in memory and as a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import write_table
from torch import Tensor

from hoi_data import Clip, InputError
from hoi_data.files import StrPath, atomic
from hoi_data.reserving import check_absent, reserve
from hoi_model import HOIModel
from hoi_model.prediction import embed_parts
from hoi_predict.clips import Source, all_clips, for_each_clip
from hoi_predict.scoring import Model, ModelError, Scorer
from hoi_predict.settings import DEFAULTS, Settings


@dataclass(frozen=True, kw_only=True, eq=False)
class Embeddings:
    """Unit-length float32 vectors, in the space of the model's texts."""

    ids: list[str]
    video: np.ndarray
    """[clips, E]."""
    hand: np.ndarray | None = None
    """[clips, 2, E], from a model that learnt boxes."""
    object: np.ndarray | None = None
    """[clips, K, E], from a model that learnt boxes."""
    skipped: dict[str, str] = field(default_factory=dict)
    """By id, why each other clip could not be read."""

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """What the file holds, by name."""
        parts = {"video": self.video, "hand": self.hand, "object": self.object}
        present = {name: part for name, part in parts.items() if part is not None}
        return {"id": np.array(self.ids), **present}


def embed(
    model: Model,
    videos: Source | Iterable[Source],
    *,
    out: StrPath | None = None,
    overwrite: bool = False,
    settings: Settings = DEFAULTS,
) -> Embeddings:
    """Embed each clip, skipping any that cannot be read. `out` names a .npz or .parquet file."""
    path = Path(out) if out else None
    if path and path.suffix not in WRITERS:
        raise InputError(f"{path}: is of no known format. Name it *.npz or *.parquet.")
    if path and not overwrite:
        check_absent(path)
    clips, scorer = all_clips(videos, settings.fps), Scorer.of(model, settings)
    if not scorer.has("embed_videos"):
        raise ModelError(
            f"{scorer.name} only scores clips against texts, so it has no embeddings. "
            "Use hoi predict, or give it embed_videos."
        )
    where = f"{videos}: " if isinstance(videos, str | PathLike) else ""
    if path is None:
        return _embed(scorer, clips, settings, where)
    with atomic(path) as partial:
        partial.touch()  # A folder that cannot be written to fails now, not after the last clip.
        embeddings = _embed(scorer, clips, settings, where)
        WRITERS[path.suffix](partial, embeddings.columns)
        if not overwrite:
            reserve(path)
    return embeddings


def _embed(scorer: Scorer, clips: Sequence[Clip], settings: Settings, where: str) -> Embeddings:
    def parts(clip: Clip) -> dict[str, Tensor]:
        frames = clip.read_frames(count=scorer.frames, decoder=settings.video_decoder)
        if isinstance(scorer.model, HOIModel):
            return embed_parts(scorer.model, frames)
        return {"video": scorer.embed_videos([frames])[0]}

    done, skipped = for_each_clip(clips, "Embedding", parts)
    if not (rows := list(done.values())):
        raise InputError(f"{where}no clip could be read, so nothing was written.")
    stacked = {name: np.stack([row[name].numpy() for row in rows]) for name in rows[0]}
    return Embeddings(ids=list(done), skipped=skipped, **stacked)


def _write_npz(path: Path, columns: dict[str, np.ndarray]) -> None:
    np.savez(path, **columns)  # type: ignore[arg-type]


def _write_parquet(path: Path, columns: dict[str, np.ndarray]) -> None:
    def nested(column: np.ndarray) -> pa.Array:
        values = pa.array(column.ravel())
        for size in reversed(column.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, size)
        return values

    write_table(pa.table({name: nested(column) for name, column in columns.items()}), path)


WRITERS = {".npz": _write_npz, ".parquet": _write_parquet}
