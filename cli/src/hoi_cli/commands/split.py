"""`hoi split`: training, validation and test manifests that share no person or recording."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hoi_cli import options, output

NAMES_SHOWN = 12


def split(
    manifest: Annotated[Path, typer.Argument(help="The clips to divide.")],
    by: Annotated[
        str, typer.Option(metavar="COLUMN", help="Keep each of its values in one part: video, say.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for train.csv, val.csv and test.csv.")],
    val: Annotated[
        float | None, typer.Option(help="The share of clips to validate on.", show_default="0.15")
    ] = None,
    test: Annotated[
        float | None, typer.Option(help="The share of clips to test on.", show_default="0.15")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(help="Instead, write this many folds for cross-validation.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same parts.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier split in the folder.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Divide clips by person, recording or any column, with labels as balanced as that allows."""
    from hoi_data import InputError, read_manifest
    from hoi_data.splitting import fold_clips, split_clips, write_splits

    shares = {name: share for name, share in (("val", val), ("test", test)) if share is not None}
    if shares and folds is not None:
        raise InputError("Give either --folds, or --val and --test.")
    clips = read_manifest(manifest)
    if folds is None:
        splits = [split_clips(clips, by, seed=seed, **shares)]
    else:
        splits = fold_clips(clips, by, folds=folds, seed=seed)
    folders = write_splits(out, splits, overwrite=overwrite)
    results = [{"folder": f, "parts": s.describe()} for f, s in zip(folders, splits, strict=True)]
    if as_json:
        output.print_json({"by": splits[0].by, "seed": seed, "splits": results})
        return
    for folder, each in zip(folders, splits, strict=True):
        _print_parts(folder, each.describe(), each.by, len(clips))


def _print_parts(folder: Path, parts: dict[str, dict[str, Any]], by: str, total: int) -> None:
    output.print_table(
        f"{folder}: {total:,} clips, with each {by} in one part",
        ["File", "Clips", "Share", f"Values of {by}", "Labels"],
        [
            (f"{name}.csv", p["clips"], f"{p['clips'] / total:.0%}", len(p["values"]), p["labels"])
            for name, p in parts.items()
        ],
    )
    for name, part in parts.items():
        if unseen := part["unseen_labels"]:
            more = len(unseen) - NAMES_SHOWN
            print(
                f"Training lacks the labels of {sum(unseen.values())} of {name}.csv's "
                f"{part['clips']} clips: {', '.join([*unseen][:NAMES_SHOWN])}"
                + (f", and {more} more that --json lists." if more > 0 else ".")
            )
