"""`hoi eval`: score a model on the evaluation suites."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from hoi_cli import workspace
from hoi_cli.models import Model, source_or_newest_run
from hoi_cli.options import Decoder, Device, HdaDecoder, Json, Precision, Texts
from hoi_cli.output import print_json, print_table

log = logging.getLogger(__name__)

SKIPS_SHOWN = 5
BASELINES = {
    "chance": "Chance",
    "best_constant": "Best\nconstant",
    "noun_prior": "Noun\nprior",
    "all_idle": "All idle",
}
MEAN_CLASS = "_mean_class_top1"
PAIRED = ("_drop", "_over_neither")


def evaluate(
    model: Model = None,
    suite: Annotated[
        list[str] | None,
        typer.Option(
            help="all, a suite's name, or module:Name for your own. Repeatable. "
            "A wrong name lists the right ones.",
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
        typer.Option(help="Frames a clip.", show_default="the suite's, or the model's"),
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
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A suite's own setting. Repeatable. A wrong name lists the right ones.",
        ),
    ] = None,
    resize: Annotated[
        str | None,
        typer.Option(
            help="How frames become square: crop, squash, bilinear or bicubic.",
            show_default="the model's",
        ),
    ] = None,
    hda_decoder: HdaDecoder = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Clips in one call to the model.")] = 8,
    cache: Annotated[bool, typer.Option(help="Keep embeddings, so that a rerun resumes.")] = True,
    video_decoder: Decoder = "pyav",
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Score a model, with intervals and baselines. Under torchrun, the ranks share the work."""
    import hoi_model
    from hoi_data import newest_testbed
    from hoi_eval import evaluate_suites

    source = source_or_newest_run(model)
    paths = _parse_data(data) if data else newest_testbed()
    results = evaluate_suites(
        lambda: hoi_model.load(source, hda_decoder, device=device, resize=resize),
        suite or "all",
        paths,
        out=out,
        name=source,
        texts=texts,
        frames=frames,
        verb_labels=verb_labels,
        template=template,
        unseen_ids=unseen_ids,
        settings=_parse_settings(settings or []),
        batch_size=batch_size,
        decoder=video_decoder,
        precision=precision,
        cache=cache,
    )
    if results.rank > 0:
        return
    if out is None:
        label = "eval" if paths else "synthetic"
        with workspace.output_folder(None, workspace.RESULTS, label) as out:
            results.save(out)
    (print_json if json else _print_results)(results.record)
    log.info("Wrote %s. For tables and charts: hoi report %s", out / "results.json", out)


def _parse_data(values: list[str]) -> dict[str, str]:
    """Paths by suite. One that names no suite is for all."""
    paths: dict[str, str] = {}
    for value in values:
        match = None if Path(value).exists() else re.fullmatch(r"([\w.]+:\w+|[\w-]+)=(.+)", value)
        name, path = match.groups() if match else ("all", value)
        if name in paths:
            raise typer.BadParameter(
                f"two paths for {name}. Give each suite one, as SUITE=PATH.", param_hint="--data"
            )
        paths[name] = path
    return paths


def _parse_settings(values: list[str]) -> dict[str, str]:
    if bare := [value for value in values if "=" not in value]:
        raise typer.BadParameter(f"{bare[0]!r} has no value. Write NAME=VALUE.", param_hint="--set")
    return dict(value.split("=", 1) for value in values)


def _print_results(record: dict[str, Any]) -> None:
    for name, result in record["suites"].items():
        _print_suite(name, result)
    for name, needs in record["not_run"].items():
        print(f"Not run: {name}, which needs {needs}.")


def _print_suite(name: str, result: dict[str, Any]) -> None:
    kinds = {kind: heading for kind, heading in BASELINES.items() if result[kind]}

    def row(metric: str) -> list[str]:
        interval = result["intervals"][metric]
        baselines = [result[kind] for kind in kinds]
        return [
            metric.removesuffix(MEAN_CLASS),
            f"{result['metrics'][metric]:z.1f}",
            "{:z.1f} to {:z.1f}".format(*interval) if interval else "",
            *(f"{known[metric]:.1f}" if metric in known else "" for known in baselines),
        ]

    skipped = result["skipped"]
    label = f"{name} (synthetic)" if result["protocol"].get("synthetic") else name
    drops = [metric for metric in result["metrics"] if metric.endswith(PAIRED)]
    means = [metric for metric in result["metrics"] if metric.endswith(MEAN_CLASS)]
    columns = ["%", "95% interval", *kinds.values()]
    print_table(
        f"{label}: {result['count']:,} scored, {len(skipped):,} skipped",
        ["Metric", *columns],
        (row(metric) for metric in result["metrics"] if metric not in drops + means),
    )
    if means:
        print_table(f"{label}: mean-class top-1", ["Task", *columns], map(row, means))
    if drops:
        columns = ["Metric", "Points", "95% interval"]
        print_table(f"{label}: paired drops and gains", columns, (row(drop)[:3] for drop in drops))
    lines = result["notes"] + [f"Skipped {s['id']}: {s['reason']}" for s in skipped[:SKIPS_SHOWN]]
    if len(skipped) > SKIPS_SHOWN:
        lines.append(f"The results file lists the other {len(skipped) - SKIPS_SHOWN:,}.")
    if lines:
        print(*lines, "", sep="\n")
