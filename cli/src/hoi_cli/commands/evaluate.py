"""`hoi eval`: score a model on the evaluation suites."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from hoi_cli import models, workspace
from hoi_cli.options import Decoder, Device, HdaDecoder, Json, Texts
from hoi_cli.output import print_json, print_table

log = logging.getLogger(__name__)

WORLD = "the generated world"
WORLD_CLIPS = 128
SKIPS_SHOWN = 5


def evaluate(
    model: Annotated[
        str | None,
        typer.Option(
            help="A run folder, a checkpoint, a model's name, or module:factory.",
            show_default="the newest run",
        ),
    ] = None,
    suite: Annotated[
        list[str] | None,
        typer.Option(
            help="all, clips, dehoi, status, droid, egomcq, ek-mir or ek-mir-unseen. Repeatable.",
            show_default="all",
        ),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(
            help="A file or folder for all suites, or SUITE=PATH for one. Repeatable.",
            show_default="the newest testbed, or else the generated world",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results.", show_default="in results/")
    ] = None,
    texts: Texts = None,
    frames: Annotated[
        int | None,
        typer.Option(help="Frames a clip.", show_default="the paper's; for clips, the model's"),
    ] = None,
    verb_labels: Annotated[
        str, typer.Option(help="dehoi: the right answer is the spoken verb, or its class key.")
    ] = "spoken",
    template: Annotated[
        str, typer.Option(help="dehoi and droid: the sentence that a verb and a noun go into.")
    ] = "{verb} {noun}",
    unseen_ids: Annotated[
        Path | None, typer.Option(help="ek-mir-unseen: your own list of narration ids.")
    ] = None,
    hda_decoder: HdaDecoder = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Clips in one call to the model.")] = 8,
    cache: Annotated[bool, typer.Option(help="Keep embeddings, so that a rerun resumes.")] = True,
    decoder: Decoder = "pyav",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Score a model, with intervals and baselines. Under torchrun, the ranks share the work."""
    from hoi_data.devices import choose_device
    from hoi_data.texts import read_texts
    from hoi_eval.embedding import Embedder
    from hoi_eval.fairness import compared_with, training_of
    from hoi_eval.planning import plan
    from hoi_eval.ranks import launched_group
    from hoi_eval.results import RESULTS_FILE, check_free, write_results
    from hoi_eval.suites.base import Options

    options = Options(
        frames=frames,
        verb_labels=verb_labels,
        template=template,
        unseen_ids=unseen_ids,
        texts=read_texts(texts) if texts else (),
    )
    source, names = models.source_or_newest_run(model), suite or ["all"]
    choose_device(device)  # A wrong name fails now, before any data is read.
    if out:
        check_free(out)
    shared, own = _parse_data(data or [])
    shared = shared if data else workspace.newest_testbed()
    generated = not (shared or own)
    if not data:
        _check_runs_without_data(names)

    with ExitStack() as stack:
        rank = stack.enter_context(launched_group())
        if rank == 0:
            log.info(_opening_line(source, shared, own))
        if generated:
            shared = _write_world(Path(stack.enter_context(TemporaryDirectory())))
        planned = plan(names, shared, own, options)
        held = workspace.output_folder(out, workspace.RESULTS, "synthetic" if generated else "eval")
        if out and rank == 0:  # A folder that is bad or in use fails now, not hours in.
            check_free(stack.enter_context(held))
        loaded = models.load_any(source, hda_decoder, device)
        run = workspace.run_or_checkpoint(source)
        seen = training_of(run, loaded) if run else None
        # The generated world is a temporary folder, so its embeddings would never be asked for.
        keep = cache and not generated
        embedder = Embedder(loaded, batch_size=batch_size, decoder=decoder, cache=keep)
        results = {name: opened.score(embedder) for name, opened in planned.suites.items()}
        if rank > 0:
            return
        if seen:
            results = {
                name: compared_with(seen, results[name], opened.clips)
                for name, opened in planned.suites.items()
            }
        out = out or stack.enter_context(held)
        record = write_results(
            out,
            results,
            model={"name": source, "fingerprint": getattr(loaded, "fingerprint", None)},
            data={name: WORLD if generated else str(s.data) for name, s in planned.suites.items()},
            not_run=planned.not_run,
            decoder=decoder,
        )
    (print_json if json else _print_results)(record)
    for name, result in results.items():
        for warning in result.warnings:
            log.warning("Warning for %s. %s", name, warning)
    log.info("Wrote %s. For tables and charts: hoi report %s", out / RESULTS_FILE, out)


def _parse_data(values: list[str]) -> tuple[Path | None, dict[str, Path]]:
    """The data for all suites, and the data given to single ones."""
    paths: dict[str | None, Path] = {}
    for value in values:
        match = None if Path(value).exists() else re.fullmatch(r"([\w-]+)=(.+)", value)
        name, path = match.groups() if match else (None, value)
        if name in paths:
            raise typer.BadParameter(
                f"two paths for {name or 'all suites'}. Give each suite one, as SUITE=PATH.",
                param_hint="--data",
            )
        paths[name] = Path(path).expanduser()
    return paths.get(None), {name: path for name, path in paths.items() if name}


def _check_runs_without_data(names: list[str]) -> None:
    """The generated world and a testbed serve two suites. Refuse the others before drawing it."""
    from hoi_eval.planning import no_data

    if others := [name for name in names if name not in ("all", "clips", "dehoi")]:
        raise no_data(others[0])


def _opening_line(source: str, shared: Path | None, own: dict[str, Path]) -> str:
    from hoi_eval.suites.dehoi import built_from_world

    places = [
        f"{path} (synthetic, from {WORLD})" if built_from_world(path) else str(path)
        for path in (shared, *own.values())
        if path
    ]
    if not places:
        return f"Scoring {source} on {WORLD} (synthetic), since no data is named."
    return f"Scoring {source} on {', '.join(places)}."


def _write_world(folder: Path) -> Path:
    from hoi_data import World, write_world

    return write_world(World(count=WORLD_CLIPS, split="test"), folder).parent


def _print_results(record: dict[str, Any]) -> None:
    for name, result in record["suites"].items():
        _print_suite(name, result)
    for name, needs in record["not_run"].items():
        print(f"Not run: {name}, which needs {needs}.")


def _print_suite(name: str, result: dict[str, Any]) -> None:
    def row(metric: str) -> list[str]:
        interval = result["intervals"][metric]
        baselines = [result[kind] for kind in ("chance", "best_constant")]
        return [
            metric,
            f"{result['metrics'][metric]:z.1f}",
            "{:z.1f} to {:z.1f}".format(*interval) if interval else "",
            *(f"{baseline[metric]:.1f}" for baseline in baselines if metric in baseline),
        ]

    skipped = result["skipped"]
    label = f"{name} (synthetic)" if result["protocol"].get("synthetic") else name
    print_table(
        f"{label}: {result['count']:,} scored, {len(skipped):,} skipped",
        ["Metric", "%", "95% interval", "Chance", "Best constant"],
        map(row, result["chance"]),
    )
    if drops := [metric for metric in result["metrics"] if metric not in result["chance"]]:
        print_table(f"{label}: paired drops", ["Metric", "Points", "95% interval"], map(row, drops))
    lines = result["notes"] + [f"Skipped {s['id']}: {s['reason']}" for s in skipped[:SKIPS_SHOWN]]
    if len(skipped) > SKIPS_SHOWN:
        lines.append(f"The results file lists the other {len(skipped) - SKIPS_SHOWN:,}.")
    if lines:
        print(*lines, "", sep="\n")
