"""`hoi export`: a run as one file."""

from pathlib import Path
from typing import Annotated

import typer

from hoi_cli.options import Frames, Json, Texts
from hoi_cli.output import print_json


def export(
    run: Annotated[str, typer.Argument(help="A run folder, a checkpoint or a model's name.")],
    out: Annotated[
        Path, typer.Option(help="A .safetensors file for hoi, or .onnx for onnxruntime.")
    ],
    text: Annotated[
        list[str] | None,
        typer.Option(help="A text for ONNX to score. Repeatable.", show_default="the run's"),
    ] = None,
    texts: Texts = None,
    frames: Frames = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    json: Json = False,
) -> None:
    """Write a run as one file that works alone: its merged weights, or an ONNX graph."""
    import hoi_model
    from hoi_data import InputError

    files, facts, lines = [out], {}, []
    if out.suffix == ".onnx":
        from hoi_predict import export_onnx

        made = export_onnx(run, out, text, texts_file=texts, frames=frames, overwrite=overwrite)
        files, facts = made.files, vars(made)
        scores = (
            f"scores for {len(made.texts):,} texts" if made.texts else "no scores without --text"
        )
        lines = [
            f"In: frames, uint8 [clips, {made.frames}, height, width, 3].",
            f"Out: embedding, and {scores}.",
            f"On a trial clip, onnxruntime is within {made.difference:.1e} of PyTorch.",
        ]
    elif out.suffix != ".safetensors":
        raise InputError(f"{out}: is of no known format. Name it *.safetensors or *.onnx.")
    elif text or texts or frames:
        raise InputError("--text, --texts and --frames are for an .onnx file. Leave them out.")
    else:
        hoi_model.export(run, out, overwrite=overwrite)
    size = sum(file.stat().st_size for file in files)
    if json:
        print_json({"out": out, "bytes": size, **facts})
    else:
        print(f"Wrote {' and '.join(map(str, files))} ({size / 1e6:,.0f} MB).", *lines, sep="\n")
