"""`hoi predict`: rank texts for your own video, and see what the model sees."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from hoi_cli import models, workspace
from hoi_cli.options import Decoder, Device, Fps, Frames, HdaDecoder, Json, Model, Texts
from hoi_cli.output import print_json, print_table

log = logging.getLogger(__name__)


def predict(
    videos: Annotated[
        list[Path],
        typer.Argument(metavar="VIDEO...", help="Videos, folders of videos or frames, manifests."),
    ],
    model: Model = None,
    text: Annotated[
        list[str] | None,
        typer.Option(
            help="A text to rank. Repeatable.", show_default="the manifest's, or the run's"
        ),
    ] = None,
    texts: Texts = None,
    noun: Annotated[str | None, typer.Option(help="Rank verbs for this object instead.")] = None,
    verb: Annotated[
        list[str] | None,
        typer.Option(help="A verb to rank. Repeatable.", show_default="the run's verbs"),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many texts to show.")] = 5,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Draw the predicted boxes, and save them as cue files.")
    ] = False,
    segments: Annotated[
        bool, typer.Option("--segments", help="Slide along each video, and label its segments.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Score again without the hand, and the object.")
    ] = False,
    cues: Annotated[
        Path | None,
        typer.Option(help="A cue file for --explain.", show_default="the manifest's, or predicted"),
    ] = None,
    window: Annotated[
        float, typer.Option(help="Seconds in one look, for --segments and --boxes.")
    ] = 2.0,
    stride: Annotated[
        float | None, typer.Option(help="Seconds between windows.", show_default="half a window")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for pictures and files.", show_default="in predictions/"),
    ] = None,
    frames: Frames = None,
    fps: Fps = None,
    hda_decoder: HdaDecoder = None,
    decoder: Decoder = "pyav",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Rank texts for each video. Exits 1 if one cannot be read, after doing the others."""
    from dataclasses import replace

    from hoi_cli.candidates import default_texts, given_texts
    from hoi_cli.predicting import Predictor
    from hoi_data import InputError
    from hoi_data.files import write_json
    from hoi_data.progress import track
    from hoi_data.sources import find_clips
    from hoi_data.video import check_decoder
    from hoi_model.prediction import require_boxes

    check_decoder(decoder)
    clips, source = find_clips(videos, fps=fps), models.source_or_newest_run(model)
    if cues and (len(clips) > 1 or not explain):
        raise InputError("--cues is for --explain on one video. For several, use a manifest.")
    clips = [replace(clip, cues=cues or clip.cues) for clip in clips]
    run = workspace.run_or_checkpoint(source)
    given = given_texts(text, texts, noun, verb, run)
    if out:
        workspace.check_empty(out)
    loaded = models.load(source, hda_decoder, device)
    if boxes or (explain and not all(clip.cues for clip in clips)):
        require_boxes(loaded)
    ranked = given or default_texts(clips, run, loaded)
    if ranked and not given:
        log.info(f"Ranking {len(ranked.texts):,} texts from {ranked.origin}, as none are given.")
    if not ranked and (segments or explain or not boxes):
        raise InputError(
            f"There is nothing to rank, as {source} knows no texts. "
            "Give --text, --texts, or --noun to rank verbs for it."
        )

    results, skipped = [], []
    with ExitStack() as stack:
        if out or boxes or segments or explain:
            out = stack.enter_context(
                workspace.output_folder(out, workspace.PREDICTIONS, "predict")
            )
            workspace.check_empty(out)  # Another process may have filled it since.
        predictor = Predictor(
            model=loaded,
            name=source,
            texts=ranked.texts if ranked else [],
            noun=noun,
            top=top,
            frames=frames or loaded.num_frames,
            window=window,
            stride=window / 2 if stride is None else stride,
            decoder=decoder,
            folder=out or workspace.PREDICTIONS,
        )
        for clip in track(clips, "Predicting", len(clips)):
            try:
                results.append(predictor.run(clip, boxes=boxes, segments=segments, explain=explain))
            except InputError as error:
                if len(clips) == 1:
                    raise
                log.warning(f"Skipped {clip.id}: {error}")
                skipped.append({"id": clip.id, "reason": str(error)})
        record = {
            "format_version": 1,
            "model": source,
            "candidates": ranked and {"count": len(ranked.texts), "from": ranked.origin},
            "clips": results,
            "skipped": skipped,
        }
        if out and results:
            write_json(out / "predictions.json", record)
    if json:
        print_json(record)
    else:
        for result in results:
            _print_result(result)
    if skipped:
        raise typer.Exit(1)


def _print_result(result: dict[str, Any]) -> None:
    name = result["id"]
    if why := result.get("explanation"):
        ways = {way: tubes for way, tubes in why["tubes_dropped"].items() if way != "whole"}
        print_table(
            f"{name}: each score, and its change without the tubes in the {why['boxes']} boxes",
            ["Text", "Cosine", *(f"{way.replace('_', ' ')} ({n})" for way, n in ways.items())],
            [
                [
                    row["text"],
                    f"{row['whole']:.3f}",
                    *(f"{row[way] - row['whole']:+.3f}" for way in ways),
                ]
                for row in why["scores"]
            ],
        )
    elif "ranking" in result and "segments" not in result:
        rows = [(row["text"], f"{row['score']:.3f}") for row in result["ranking"]]
        print_table(name, ["Text", "Cosine"], rows)
    if "segments" in result:
        print_table(
            f"{name}: segments",
            ["Text", "From (s)", "To (s)", "Cosine"],
            [
                (row["text"], f"{row['start']:.2f}", f"{row['end']:.2f}", f"{row['score']:.3f}")
                for row in result["segments"]
            ],
        )
    for path in result["files"].values():
        print(f"Wrote {path}")
