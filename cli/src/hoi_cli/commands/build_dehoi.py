"""`hoi build-dehoi`: cue-isolated video from VISOR or from anyone's clips."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hoi_cli import options, output, workspace

if TYPE_CHECKING:
    from dehoi_build import Selection, Settings

log = logging.getLogger(__name__)

WORLD_CLIPS = 64
EK100_SHORT_SIDE = 256
DROPS_SHOWN = 5


def build_dehoi(
    data: Annotated[
        Path | None, typer.Option(help="A manifest whose cue files mark a hand and an object.")
    ] = None,
    ek100: Annotated[
        Path | None, typer.Option(help="The folder with EK-100's annotations and videos.")
    ] = None,
    visor: Annotated[Path | None, typer.Option(help="The folder with VISOR's masks.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The testbed to build or resume. By default, in testbeds/.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(help="Stop at this many clips. A later run can add the rest.")
    ] = None,
    inpainter: Annotated[
        str | None,
        typer.Option(help="propainter (the default for real data) or flow (needs no weights)."),
    ] = None,
    propainter_weights: Annotated[
        Path | None, typer.Option(help="A folder with ProPainter's three files, if not downloaded.")
    ] = None,
    sam2: Annotated[
        str, typer.Option(help="SAM 2: a Hugging Face name or a folder.")
    ] = "facebook/sam2.1-hiera-tiny",
    sam2_size: Annotated[
        int | None,
        typer.Option(help="The size that SAM 2 works at: 448. Up to 1024 is finer, and slower."),
    ] = None,
    forearms: Annotated[
        bool | None,
        typer.Option(help="Extend each hand's box along its arm. On in a new testbed."),
    ] = None,
    dilation: Annotated[int, typer.Option(help="Pixels to grow masks by.")] = 4,
    short_side: Annotated[
        int | None, typer.Option(help="Scale larger video down to this. For EK-100, 256.")
    ] = None,
    eval_frames: Annotated[
        int | None, typer.Option(help="Generate only what evaluation at this many frames reads.")
    ] = None,
    control: Annotated[
        list[str] | None,
        typer.Option(help="Also build a control: background, blurred or warped. May be repeated."),
    ] = None,
    crf: Annotated[
        int | None, typer.Option(help="H.264 quality: 14 for real data. 0 is lossless.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Rebuild finished clips whose input has changed.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the clips from annotations alone.")
    ] = False,
    device: options.Device = "auto",
    decoder: options.Decoder = "pyav",
    as_json: options.Json = False,
) -> None:
    """Make videos without the object and without the hands. Run it again to resume."""
    from dehoi_build import Settings, build
    from hoi_data import InputError

    if bool(ek100) != bool(visor) or (data and ek100):
        raise InputError("Give either --data, or both --ek100 and --visor.")
    sources = [path for path in (data, ek100, visor) if path]
    settings = Settings(
        inpainter=inpainter or ("propainter" if sources else "flow"),
        sam2=sam2,
        sam2_size=sam2_size,
        forearms=forearms,
        dilation=dilation,
        short_side=EK100_SHORT_SIDE if ek100 and short_side is None else short_side,
        eval_frames=eval_frames,
        controls=tuple(control or ()),
        crf=crf if crf is not None else Settings.crf if sources else 0,
    )
    if propainter_weights and settings.inpainter != "propainter":
        raise InputError("--propainter-weights would go unused. Add --inpainter propainter.")
    if not sources:
        log.info("No data named: using the generated world (synthetic) and %s.", settings.inpainter)
    if dry_run:
        with TemporaryDirectory() as scratch:
            _print_counts(_select(sources, Path(scratch)), as_json)
        return
    out = out or _default_folder(sources, settings)
    record = build(
        _select(sources, out),
        out,
        settings,
        propainter_weights=propainter_weights,
        device=device,
        decoder=decoder,
        overwrite=overwrite,
        limit=limit,
    )
    if as_json:
        output.print_json({"testbed": out, **record})
    else:
        _print_record(record, out)


def _select(sources: list[Path], out: Path) -> "Selection":
    """From EK-100 and VISOR, from a manifest, or from a world that is drawn inside `out`."""
    from dehoi_build import select_clips, select_visor
    from hoi_data import read_manifest

    if len(sources) == 2:
        return select_visor(*sources)
    manifest = sources[0] if sources else out / "world" / "original.csv"
    if not sources and not manifest.exists():
        _draw_world(manifest.parent)
    return select_clips(read_manifest(manifest))


def _draw_world(folder: Path) -> None:
    """Whole or not at all, so that anything else found in `folder` is the user's."""
    from hoi_data import InputError, World, write_world
    from hoi_data.files import is_empty
    from hoi_data.scratch import scratch_folder

    if is_empty(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder.parent) as scratch:
            write_world(World(count=WORLD_CLIPS, split="test"), scratch / "world", masks=True)
            with suppress(OSError):  # Another worker may have been quicker.
                (scratch / "world").replace(folder)
    if not (folder / "original.csv").exists():
        raise InputError(f"{folder}: is not the generated world. Move it, or give a new --out.")


def _default_folder(sources: list[Path], settings: "Settings") -> Path:
    """Named by the request and not by the time, so that ranks agree and a second run resumes."""
    label = "ek100" if len(sources) == 2 else sources[0].stem if sources else "world"
    request = repr(([str(path.resolve()) for path in sources], settings))
    if (chosen := (settings.sam2_size, settings.forearms)) != (None, None):
        request += repr(chosen)
    digest = hashlib.sha256(request.encode()).hexdigest()[:8]
    return workspace.TESTBEDS / f"{label}-{settings.inpainter}-{digest}"


def _print_counts(selection: "Selection", as_json: bool) -> None:
    counts = selection.counts()
    if as_json:
        output.print_json({"videos": counts})
        return
    rows = [list(row.values()) for row in counts.values()]
    rows.append([sum(column) for column in zip(*rows, strict=True)])
    output.print_table(
        "Clips by how their object is found",
        ["video", "noun", "contact", "dropped"],
        [[name, *row] for name, row in zip([*counts, "all"], rows, strict=True)],
    )
    _print_drops([{"id": clip.id, "reason": reason} for clip, reason in selection.dropped])


def _print_record(record: dict[str, Any], out: Path) -> None:
    if not record["complete"]:
        print(f"This worker's share of {out} is built. The last one to end writes the manifests.")
        return
    print(
        f"{out}: {record['clips']} {'synthetic ' * record['synthetic']}"
        f"clip{'s' * (record['clips'] != 1)} inpainted with {record['inpainter']}, "
        f"{len(record['flagged'])} flagged, {len(record['dropped'])} dropped."
    )
    _print_drops(record["dropped"])
    if record["labelled_by"]:
        print(f"Cues are labelled by {', '.join(record['labelled_by'])}.")
    if record["untried"]:
        print(f"Run again without --limit to add the other {record['untried']}.")
    print(f"Look through them in {out / 'gallery.html'}")


def _print_drops(dropped: list[dict[str, str]]) -> None:
    for item in dropped[:DROPS_SHOWN]:
        print(f"  dropped {item['id']}: {item['reason']}")
    if len(dropped) > DROPS_SHOWN:
        print(f"  and {len(dropped) - DROPS_SHOWN} more")
