"""`hoi embed`: video, hand and object embeddings as a file."""

from pathlib import Path
from typing import Annotated

import typer

from hoi_cli.models import Model, source_or_newest_run
from hoi_cli.options import Decoder, Device, Fps, Frames, HdaDecoder, Json, Precision
from hoi_cli.output import print_json
from hoi_cli.sliding import PANEL, Cache, Stride


def embed(
    data: Annotated[Path, typer.Argument(help="A manifest, a video, or a folder of either kind.")],
    out: Annotated[Path, typer.Option(help="A .npz file for NumPy, or .parquet for pandas.")],
    model: Model = None,
    window: Annotated[
        float | None,
        typer.Option(help="Write a row for each window of these seconds.", rich_help_panel=PANEL),
    ] = None,
    windows: Annotated[
        bool,
        typer.Option("--windows", help="The same, at the default length.", rich_help_panel=PANEL),
    ] = False,
    stride: Stride = None,
    cache: Cache = True,
    frames: Frames = None,
    fps: Fps = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    hda_decoder: HdaDecoder = None,
    video_decoder: Decoder = "pyav",
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Write each clip's unit-length embeddings. Exits 1 if one cannot be read, after the others."""
    import hoi_predict

    settings = hoi_predict.Settings(
        frames=frames,
        window=window,
        stride=stride,
        cache=cache,
        fps=fps,
        precision=precision,
        video_decoder=video_decoder,
        device=device,
        hda_decoder=hda_decoder,
    )
    source, windows = source_or_newest_run(model), bool(windows or window or stride)
    embeddings = hoi_predict.embed(
        source, data, out=out, overwrite=overwrite, windows=windows, settings=settings
    )
    shapes = {name: list(column.shape) for name, column in embeddings.columns.items()}
    if json:
        skipped = [{"id": name, "reason": why} for name, why in embeddings.skipped.items()]
        print_json(
            {"out": out, "precision": embeddings.precision, "shapes": shapes, "skipped": skipped}
        )
    else:
        print(f"Wrote {out}: {', '.join(f'{name} {shape}' for name, shape in shapes.items())}.")
    if embeddings.skipped:
        raise typer.Exit(1)
