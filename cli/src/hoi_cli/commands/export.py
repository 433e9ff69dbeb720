"""`hoi export`: a run as one file."""

from pathlib import Path
from typing import Annotated

import typer

from hoi_cli.options import Json
from hoi_cli.output import print_json


def export(
    run: Annotated[str, typer.Argument(help="A run folder, a checkpoint or a model's name.")],
    out: Annotated[Path, typer.Option(help="The .safetensors file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    json: Json = False,
) -> None:
    """Merge a run's adapters into its base, as one file that loads alone."""
    import hoi_model

    hoi_model.export(run, out, overwrite=overwrite)
    size = out.stat().st_size
    if json:
        print_json({"out": out, "bytes": size})
    else:
        print(f"Wrote {out} ({size / 1e6:,.0f} MB).")
