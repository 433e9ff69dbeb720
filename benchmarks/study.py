"""Tables 2(a) and 2(e) of the paper, on the generated world. Everything here is synthetic.

    uv run python -m benchmarks.study --out runs/study

Training clips have shortcuts: verbs go with certain objects and certain tables. Test clips have
none. The world and the budget below were fixed before any two arms were compared: leave them.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from scipy import stats

import hoi_model
from benchmarks.harness import markdown
from hoi_core.files import write_json, write_text
from hoi_data import World, write_world
from hoi_eval import evaluate
from hoi_train import load_config, train

SHORTCUTS = 0.95
STEPS = 600
TEST_CLIPS = 384
FULL = "Full method"
ARMS = {
    FULL: [],
    "No masking": ["mask.ratio=0"],
    "No verb loss": ["loss.verb=0"],
    "Video-text alone": ["mask.ratio=0", "loss.verb=0", "loss.noun=0", "loss.box=0"],
    "Random masking": ["mask.strategy=random"],
}
TABLES = {
    "Table 2(a): core components": ["Video-text alone", "No masking", "No verb loss", FULL],
    "Table 2(e): masking strategy": ["Random masking", FULL],
}
KINDS = {"hand_centric": "Hand only", "object_centric": "Object only", "original": "Original"}

Scores = dict[str, list[dict[str, float]]]
"""For each arm, the metrics of each seed."""


def main(
    out: Annotated[Path, typer.Option(help="Runs and results. A rerun continues.")],
    seeds: Annotated[int, typer.Option(min=2)] = 5,
    workers: Annotated[int, typer.Option(min=1, help="Runs at once, on one thread each.")] = 2,
    steps: int = STEPS,
    test_clips: int = TEST_CLIPS,
) -> None:
    """Train five arms with several seeds each, and test them on each cue alone."""
    folder = out / f"{steps}-steps-{test_clips}-clips"
    if not (folder / "test/original.csv").exists():
        write_world(World(count=test_clips, split="test", shortcuts=SHORTCUTS), folder / "test")
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        jobs = {
            (arm, seed): pool.submit(run_arm, folder, arm, seed, steps)
            for seed, arm in product(range(seeds), ARMS)
        }
    scores = {arm: [jobs[arm, seed].result() for seed in range(seeds)] for arm in ARMS}
    write_json(out / "study.json", {"synthetic": True, "steps": steps, "scores": scores})
    write_text(out / "study.md", text := tables(scores))
    plot(scores, out / "study.png")
    print(text)


def run_arm(folder: Path, arm: str, seed: int, steps: int) -> dict[str, float]:
    torch.set_num_threads(1)
    run = folder / f"{arm.lower().replace(' ', '-')}-{seed}"
    if not (run / "scores.json").exists():
        shared = [f"data.world_shortcuts={SHORTCUTS}", f"train.max_steps={steps}"]
        train(load_config("tiny", [*shared, f"train.seed={seed}", *ARMS[arm]]), run, resume=True)
        model = hoi_model.load(run)
        result = evaluate(model, "dehoi", folder / "test", frames=model.num_frames, cache=False)
        write_json(run / "scores.json", result.metrics)
    return json.loads((run / "scores.json").read_text())


def top(scores: Scores, arm: str, kind: str, k: int = 1) -> np.ndarray:
    return np.array([metrics[f"{kind}_top{k}"] for metrics in scores[arm]])


def margin(values: np.ndarray) -> float:
    """Half the width of Student's 95% interval for the mean over seeds."""
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def tables(scores: Scores) -> str:
    def cell(values: np.ndarray, sign: str = "") -> str:
        return f"{values.mean():{sign}.1f} ± {margin(values):.1f}"

    def table(title: str, columns: list[str], rows: dict[str, list[str]]) -> str:
        body = markdown(["Arm", *columns], [[arm, *cells] for arm, cells in rows.items()])
        return f"**{title} (synthetic)**\n\n{body}"

    measures = list(product(KINDS, (1, 5)))
    parts = [
        table(
            title,
            [f"{KINDS[kind]}, top-{k}" for kind, k in measures],
            {arm: [cell(top(scores, arm, *measure)) for measure in measures] for arm in arms},
        )
        for title, arms in TABLES.items()
    ]
    gains = {
        arm: [cell(top(scores, FULL, kind) - top(scores, arm, kind), "+") for kind in KINDS]
        for arm in ARMS
        if arm != FULL
    }
    parts.append(table("The full method's lead in top-1, paired by seed", [*KINDS.values()], gains))
    return "\n".join(parts)


def plot(scores: Scores, path: Path) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 3, sharex=True, sharey=True), KINDS, strict=True):
        values = np.array([top(scores, arm, kind) for arm in ARMS])
        colours = ["#f2a541" if arm == FULL else "#a9c5de" for arm in ARMS]
        axes.barh([*ARMS], values.mean(axis=1), xerr=[*map(margin, values)], color=colours)
        axes.plot(values, np.arange(len(ARMS)) + 0.2, "k.", markersize=4)
        axes.axvline(12.5, color="0.4", linestyle=":")
        axes.set(title=KINDS[kind], xlim=(0, 100), ylim=(len(ARMS) - 0.5, -0.5))
    figure.supxlabel(
        "Top-1 verb accuracy on the generated world (synthetic): mean, 95% interval and each seed. "
        "Dotted: chance.",
        fontsize=9,
    )
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    typer.run(main)
