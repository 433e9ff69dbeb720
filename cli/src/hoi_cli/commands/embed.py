"""`hoi embed`: video, hand and object embeddings as a file."""

from pathlib import Path
from typing import Annotated

import typer

from hoi_cli.models import Model, source_or_newest_run
from hoi_cli.options import Decoder, Device, Fps, Frames, HdaDecoder, Json
from hoi_cli.output import print_json


def embed(
    data: Annotated[Path, typer.Argument(help="A manifest, a video, or a folder of either kind.")],
    out: Annotated[Path, typer.Option(help="A .npz file for NumPy, or .parquet for pandas.")],
    model: Model = None,
    frames: Frames = None,
    fps: Fps = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    hda_decoder: HdaDecoder = None,
    video_decoder: Decoder = "pyav",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Write each clip's unit-length embeddings. Exits 1 if one cannot be read, after the others."""
    import hoi_predict

    settings = hoi_predict.Settings(
        frames=frames, fps=fps, video_decoder=video_decoder, device=device, hda_decoder=hda_decoder
    )
    source = source_or_newest_run(model)
    embeddings = hoi_predict.embed(source, data, out=out, overwrite=overwrite, settings=settings)
    shapes = {name: list(column.shape) for name, column in embeddings.columns.items()}
    if json:
        skipped = [{"id": name, "reason": why} for name, why in embeddings.skipped.items()]
        print_json({"out": out, "shapes": shapes, "skipped": skipped})
    else:
        print(f"Wrote {out}: {', '.join(f'{name} {shape}' for name, shape in shapes.items())}.")
    if embeddings.skipped:
        raise typer.Exit(1)
