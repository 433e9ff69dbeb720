"""`hoi embed`: video, hand and object embeddings as a file."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from hoi_cli import models
from hoi_cli.options import Decoder, Device, Fps, Frames, HdaDecoder, Json, Model
from hoi_cli.output import print_json

log = logging.getLogger(__name__)


def embed(
    data: Annotated[Path, typer.Argument(help="A manifest, a video, or a folder of either kind.")],
    out: Annotated[Path, typer.Option(help="A .npz file for NumPy, or .parquet for pandas.")],
    model: Model = None,
    frames: Frames = None,
    fps: Fps = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    hda_decoder: HdaDecoder = None,
    decoder: Decoder = "pyav",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Write each clip's unit-length embeddings. Exits 1 if one cannot be read, after the others."""
    import numpy as np

    from hoi_data import InputError
    from hoi_data.files import atomic
    from hoi_data.progress import track
    from hoi_data.reserving import check_absent, reserve
    from hoi_data.sources import find_clips
    from hoi_data.video import check_decoder
    from hoi_model.prediction import embed_parts

    write = {".npz": _write_npz, ".parquet": _write_parquet}.get(out.suffix)
    if write is None:
        raise InputError(f"{out}: is of no known format. Name it *.npz or *.parquet.")
    if not overwrite:
        check_absent(out)
    check_decoder(decoder)
    clips = find_clips([data], fps=fps)
    loaded = models.load(models.source_or_newest_run(model), hda_decoder, device)

    rows, skipped = [], []
    with atomic(out) as partial:
        partial.touch()  # A folder that cannot be written to fails now, not after the last clip.
        for clip in track(clips, "Embedding", len(clips)):
            try:
                pixels = clip.read_frames(count=frames or loaded.num_frames, decoder=decoder)
                rows.append({"id": clip.id, **embed_parts(loaded, pixels)})
            except InputError as error:
                log.warning(f"Skipped {clip.id}: {error}")
                skipped.append({"id": clip.id, "reason": str(error)})
        if not rows:
            raise InputError(f"{data}: no clip could be read, so nothing was written.")
        columns = {name: np.stack([np.asarray(row[name]) for row in rows]) for name in rows[0]}
        write(partial, columns)
        if not overwrite:
            reserve(out)
    shapes = {name: list(column.shape) for name, column in columns.items()}
    if json:
        print_json({"out": out, "shapes": shapes, "skipped": skipped})
    else:
        print(f"Wrote {out}: {', '.join(f'{name} {shape}' for name, shape in shapes.items())}.")
    if skipped:
        raise typer.Exit(1)


def _write_npz(path: Path, columns: dict[str, Any]) -> None:
    import numpy as np

    np.savez(path, **columns)


def _write_parquet(path: Path, columns: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    def nested(column: Any) -> pa.Array:
        values = pa.array(column.ravel())
        for size in reversed(column.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, size)
        return values

    write_table(pa.table({name: nested(column) for name, column in columns.items()}), path)
