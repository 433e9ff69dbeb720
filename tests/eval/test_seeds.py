"""A sweep's folder, and means over seeds."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import t

from eval.models import Arbitrary
from hoi_core.run_folder import RunFolder
from hoi_eval import Results, Score, evaluate_sweep, summarise, write_report
from hoi_eval.report.seeds import SeedMean


def score(level, count=400):
    """`level` in percent, give or take a little from sample to sample."""
    return Score.of({str(n): level + (-1) ** n / 100 for n in range(count)}, chance=10)


def saved(root, arm, seed, level):
    name, folder = f"runs/ratio={arm},train.seed={seed}", root / f"{arm}{seed}"
    suites = {"mine": summarise({"top1": score(level)})}
    suites["mine"].protocol["frames"] = 1
    Results.of(suites, name=name, data={"mine": "data"}, seed=seed, arm=arm).save(folder)
    details = json.loads((folder / "details.json").read_text())
    empty = {key: {} for key in ("tables", "published", "tasks", "charted", "compared")}
    details["suites"]["mine"]["layout"] = {"title": "Mine", **empty}
    (folder / "details.json").write_text(json.dumps(details))
    return folder


def cells(table):
    return {row.label: row.cells["top1"] for row in table.rows}


def test_like_seeds_are_paired_in_any_order(tmp_path):
    levels = [("a", 0, 40), ("b", 1, 52), ("a", 2, 60), ("b", 0, 42), ("a", 1, 50), ("b", 2, 62)]
    report = write_report([saved(tmp_path, *each) for each in levels], tmp_path / "report")
    means, each = map(cells, report.tables)
    assert {label: cell.value for label, cell in means.items()} == pytest.approx(
        {
            "ratio=a (3 seeds)": 50,
            "ratio=b (3 seeds)": 52,
            "ratio=b (3 seeds) minus ratio=a (3 seeds)": 2,
            "Chance": 10,
        }
    )
    assert means["ratio=a (3 seeds)"].interval == pytest.approx((27.8, 72.2), abs=0.1)
    assert means["ratio=b (3 seeds) minus ratio=a (3 seeds)"].interval[0] > 0
    assert [label for label in each if "minus" in label] == [
        f"ratio=b, seed {n} minus ratio=a, seed {n}" for n in range(3)
    ]


def test_older_results_are_grouped_by_the_names_of_their_runs(tmp_path):
    for seed in (0, 1):
        record = json.loads((path := saved(tmp_path, "a", seed, 40) / "results.json").read_text())
        del record["model"]["seed"], record["model"]["arm"]
        path.write_text(json.dumps(record))
    assert "ratio=a (2 seeds)" in cells(write_report(tmp_path, tmp_path / "report").tables[0])


def test_a_repeated_seed_or_another_name_is_not_averaged(tmp_path):
    first, second = (saved(tmp_path, "a", seed, 40 + seed) for seed in (0, 1))
    twice = write_report([first, first], tmp_path / "twice")
    named = write_report([first, second], tmp_path / "named", names=["x", "y"])
    assert len(twice.tables) == len(named.tables) == 1
    assert "share no training seed" in named.markdown.read_text()


def test_the_seeds_margin_is_students():
    mean = SeedMean.over({0: score(49), 1: score(50), 2: score(51)})
    margin = t.ppf(0.975, 2) / np.sqrt(3)
    assert mean.interval() == pytest.approx((50 - margin, 50 + margin), abs=0.01)
    zero_shot = SeedMean.over({None: score(40)})
    assert mean.minus(zero_shot).interval() == pytest.approx((10 - margin, 10 + margin), abs=0.02)


@pytest.mark.parametrize("seed", range(40))
def test_an_interval_has_a_width_and_stays_within_its_metric(seed):
    rng = np.random.default_rng(seed)
    names = [str(n) for n in range(rng.integers(2, 9))]
    classes = {name: str(int(name) % 2) for name in names} if seed % 2 else {}

    def drawn():
        values = rng.choice([[0, 100], [100, 100], [0, 0], [100, 0]])[np.arange(len(names)) % 2]
        return Score((dict(zip(names, values.tolist(), strict=True)),), classes=classes)

    a, b, c, d = (drawn() for _ in range(4))
    drops = a.minus(b), c.minus(d)
    over = SeedMean.over({0: a, 1: b})
    for each, least in [(a, 0), (over, 0), (drops[0], -100), (drops[0].minus(drops[1]), -100)]:
        low, high = each.interval()
        assert low <= each.value <= high and high - low > 1
        assert abs(each.value) >= 100 > -least - 1 or least <= low < high <= 100


def test_a_sweep_is_scored_and_reported_whole(hoi, world, monkeypatch):
    from hoi_train.config import load_config, to_yaml

    for ratio in (0, 0.5):
        for seed in (0, 1):
            keys = [f"mask.ratio={ratio}", f"train.seed={seed}"]
            (run := Path("sweep", ",".join(keys)) / "checkpoints").mkdir(parents=True)
            (run / "step-0000001.safetensors").touch()
            (run.parent / "run.json").write_text("{}")
            (run.parent / "config.yaml").write_text(to_yaml(load_config("tiny", keys)))
    monkeypatch.setattr("hoi_model.load", lambda source, *_, **__: Arbitrary(source))
    arguments = ("eval", "--model", "sweep", "--suite", "clips", "--data", world, "--json")
    records = json.loads(hoi(*arguments).stdout)
    tops = [record["suites"]["clips"]["metrics"]["top1"] for record in records]
    assert [record["model"]["seed"] for record in records] == [0, 1, 0, 1]
    rows = json.loads(hoi("report", "--json").stdout)["tables"][0]["rows"]
    assert rows[0]["label"] == "mask.ratio=0 (2 seeds, synthetic)"
    assert rows[2]["cells"]["top1"]["value"] == pytest.approx(np.mean(tops[2:]) - np.mean(tops[:2]))
    assert [hoi(*arguments, "--out", "out").returncode for _ in range(2)] == [0, 1]


def test_a_sweep_names_the_runs_that_stopped_before_another_seed(world, tmp_path, caplog):
    from hoi_train.config import load_config, to_yaml

    for name, ratio, seed, step in [("cut", 0, 0, 3), ("whole", 0, 1, 9), ("apart", 0.5, 0, 1)]:
        (run := RunFolder(tmp_path / "sweep" / name)).checkpoint_folder.mkdir(parents=True)
        run.checkpoint(step).touch()
        run.record_file.write_text("{}")
        config = load_config("tiny", [f"mask.ratio={ratio}", f"train.seed={seed}"])
        run.config_file.write_text(to_yaml(config))
    evaluate_sweep(lambda run: Arbitrary(str(run)), tmp_path / "sweep", "clips", world)
    assert "average them: cut. Resume" in caplog.text
