"""A recipe on recordings or labs that it has not seen, and the paper's claim on real video.

    uv run python -m benchmarks.motion_study held-out CLIPS --out OUT
    uv run python -m benchmarks.motion_study masking CLIPS TESTBED... --out OUT

Every run is scored at its last step, so the clips that are scored choose nothing. A rerun
continues, and all runs share the frozen towers' features through the cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import stats

from benchmarks.harness import markdown
from hoi_core.files import read_json, write_json, write_text
from hoi_data import Clip, read_manifest, write_manifest
from hoi_data.testbeds import HAND_CENTRIC, NEITHER, OBJECT_CENTRIC, ORIGINAL
from hoi_eval import evaluate
from hoi_model import HOIModel
from hoi_train import Callback, Training, load_config, train

NONE = "No masking"
ARMS = {
    NONE: ["mask.ratio=0"],
    "Random": ["mask.ratio=0.5", "mask.strategy=random"],
    "Hand-object": ["mask.ratio=0.5"],
}
VARIANTS = {
    ORIGINAL: "Whole",
    HAND_CENTRIC: "Hands only",
    OBJECT_CENTRIC: "Object only",
    NEITHER: "Neither",
}

Marks = dict[str, dict[str, float]]
"""For each measure, whether each clip was right."""
Scorer = Callable[[HOIModel, str], Marks]
"""It scores a model in a precision."""
Out = Annotated[Path, typer.Option(help="Runs and results.")]
Settings = Annotated[list[str] | None, typer.Option("--set", help="A config key, for every run.")]

app = typer.Typer()


@app.command()
def held_out(
    data: Path,
    out: Out,
    config: str = "motion",
    settings: Settings = None,
    chosen_on: Annotated[
        list[str] | None, typer.Option(help="A group that set the recipe.")
    ] = None,
    verbs: Annotated[bool, typer.Option(help="Learn and rank the verbs alone.")] = False,
) -> None:
    """Leave each group out in turn, or each video. Its clips rank all of the manifest's texts."""
    clips, marks = read_manifest(data), {}
    if verbs:
        clips = [replace(clip, text=clip.verb, nouns=()) for clip in clips]
    for group in sorted({*map(group_of, clips)}):
        test = [clip for clip in clips if group_of(clip) == group]
        rest = [clip for clip in clips if group_of(clip) != group]
        write_manifest(path := out / f"{group}.csv", test)
        found = run(out / group, config, settings or [], rest, ranking(path, clips))
        marks = {name: marks.get(name, {}) | found.get(name, {}) for name in marks | found}
    groups = {clip.text: {group_of(c) for c in clips if c.text == clip.text} for clip in clips}
    parts = {"All": clips, "Text not in training": [c for c in clips if len(groups[c.text]) == 1]}
    if chosen_on:
        parts["Chosen on"] = [clip for clip in clips if group_of(clip) in chosen_on]
        parts["The rest"] = [clip for clip in clips if group_of(clip) not in chosen_on]
    rows = [
        [f"{title} ({len(own)})", *(share(of, own) for of in marks.values())]
        for title, own in parts.items()
        if own
    ]
    report(out, markdown(["Clips", *marks], rows))


@app.command()
def masking(
    data: Path, testbeds: list[Path], out: Out, seeds: int = 3, settings: Settings = None
) -> None:
    """For each testbed, train on the groups that it lacks. In it, name the verb, given the noun."""
    if len({testbed.name for testbed in testbeds}) < len(testbeds):
        raise typer.BadParameter("Give the testbeds' folders different names.")
    clips = read_manifest(data)
    rest = {testbed: outside(testbed, clips) for testbed in testbeds}

    def marks(arm: str, seed: int) -> list[list[float]]:
        name = f"{arm.lower().replace(' ', '-')}-seed-{seed}"
        keys = [*ARMS[arm], f"train.seed={seed}", *(settings or [])]
        found = [run(out / t.name / name, "motion", keys, rest[t], isolating(t)) for t in testbeds]
        return [[mark for own in found for mark in own[variant].values()] for variant in VARIANTS]

    # Each is [variants, seeds, clips].
    right = {arm: np.stack([marks(arm, seed) for seed in range(seeds)], axis=1) for arm in ARMS}
    rows = [[arm, *(f"{100 * each.mean():.1f}" for each in own)] for arm, own in right.items()]
    for ours, theirs in (("Hand-object", NONE), ("Random", NONE), ("Hand-object", "Random")):
        leads = 1.0 * right[ours] - right[theirs]
        rows.append([f"{ours} over {theirs.lower()}", *map(lead, leads)])
    report(out, markdown([f"Top-1 of {right[NONE].shape[-1]} clips", *VARIANTS.values()], rows))


def outside(testbed: Path, clips: Sequence[Clip]) -> list[Clip]:
    """The clips of the groups that have none in the testbed."""
    scored = {clip.id for clip in read_manifest(testbed / f"{ORIGINAL}.csv")}
    left_out = {group_of(clip) for clip in clips if clip.id in scored}
    rest = [clip for clip in clips if group_of(clip) not in left_out]
    if not left_out or not rest:
        raise typer.BadParameter(f"Build {testbed} from some of the data's groups, and not all.")
    return rest


def group_of(clip: Clip) -> str:
    return Path(clip.group or clip.video).stem


def run(folder: Path, config: str, keys: list[str], clips: list[Clip], score: Scorer) -> Marks:
    own = load_config(config, ["data.whole_recordings=false", *keys])

    class Score(Callback):
        def on_end(self, training: Training) -> None:
            if training.step == training.total_steps:
                write_json(folder / "marks.json", score(training.model, own.train.precision))

    if not (folder / "marks.json").exists():
        result = train(own, folder, data=clips, resume=True, callbacks=[Score()])
        if not result.finished:
            raise typer.Abort
    return read_json(folder / "marks.json")


def ranking(test: Path, clips: Sequence[Clip]) -> Scorer:
    labelled = {clip.text: clip for clip in clips}

    def score(model: HOIModel, precision: str) -> Marks:
        how = {"precision": precision, "cache": False}
        rows = evaluate(model, "clips", test, texts=sorted(labelled), **how).predictions
        ranked = [row for row in rows if row["task"] == "clips"]

        def same(part: str) -> dict[str, float]:
            pairs = {r["id"]: (labelled[r["answer"]], labelled[r["prediction"]]) for r in ranked}
            return {
                name: float(getattr(truth, part) == getattr(given, part))
                for name, (truth, given) in pairs.items()
                if getattr(truth, part)
            }

        nearby = evaluate(model, "clips", test, **how).predictions
        direction = {row["id"]: row["correct"] for row in rows if row["task"] == "direction"}
        marks = {"Verb": same("verb"), "Noun": same("noun"), "Text": same("text")}
        marks["Text, of its group's"] = {
            r["id"]: r["correct"] for r in nearby if r["task"] == "clips"
        }
        return {name: own for name, own in (marks | {"Direction": direction}).items() if own}

    return score


def isolating(testbed: Path) -> Scorer:
    def score(model: HOIModel, precision: str) -> Marks:
        how = {"frames": model.num_frames, "precision": precision, "cache": False}
        rows = evaluate(model, "dehoi", testbed, **how).predictions
        return {v: {r["id"]: r["correct"] for r in rows if r["task"] == v} for v in VARIANTS}

    return score


def share(marks: dict[str, float], clips: Sequence[Clip]) -> str:
    """In percent, with Wilson's 95% interval."""
    own = [marks[clip.id] for clip in clips if clip.id in marks]
    if not own:
        return ""
    low, high = stats.binomtest(round(sum(own)), len(own)).proportion_ci(method="wilson")
    return f"{100 * np.mean(own):.1f} [{100 * low:.0f}, {100 * high:.0f}]"


def lead(differences: np.ndarray, draws: int = 10_000) -> str:
    """The mean of [seeds, clips], with a 95% bootstrap interval that resamples both."""
    rng = np.random.default_rng(0)
    seeds, clips = (rng.multinomial(n, [1 / n] * n, draws) / n for n in differences.shape)
    low, high = np.percentile(100 * (seeds @ differences * clips).sum(axis=1), [2.5, 97.5])
    return f"{100 * differences.mean():+.1f} [{low:+.1f}, {high:+.1f}]"


def report(out: Path, text: str) -> None:
    write_text(out / "study.md", text)
    print(text)


if __name__ == "__main__":
    app()
