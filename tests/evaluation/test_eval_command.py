import json
import shutil
from pathlib import Path

import pytest

from evaluation import test_egomcq, test_status
from evaluation.models import Arbitrary
from hoi_cli.commands import evaluate as command

MODEL = ("--model", "evaluation.models:Arbitrary")


def test_with_no_data_it_runs_on_the_generated_world_and_says_so(hoi, monkeypatch):
    monkeypatch.setattr(command, "WORLD_CLIPS", 8)
    run = hoi("eval", *MODEL, "--suite", "all")
    assert "generated world (synthetic)" in run.stderr.splitlines()[0]
    assert "dehoi (synthetic): 8 scored" in run.stdout
    assert "Not run: status, which needs STATUS_Bench.json" in run.stdout
    (path,) = Path("results").glob("*/results.json")
    record = json.loads(path.read_text())
    assert record["format_version"] == 1
    assert record["protocol"]["data"] == dict.fromkeys(["clips", "dehoi"], "the generated world")
    assert {"metrics", "count", "skipped", "intervals"} <= record["suites"]["clips"].keys()


def test_bare_eval_scores_the_newest_run_on_the_newest_testbed(hoi, world, monkeypatch):
    assert "no run" in hoi("eval").stderr
    shutil.copytree(world, "testbeds/built")
    Path("testbeds/built/testbed.json").write_text('{"format_version": 1, "synthetic": true}')
    Path("runs/trained/checkpoints").mkdir(parents=True)
    Path("runs/trained/checkpoints/step-0000001.safetensors").touch()
    monkeypatch.setattr("hoi_cli.models.load", lambda source, *_: Arbitrary(source))
    run = hoi("eval", "--json")
    assert run.stderr.startswith("Scoring runs/trained on testbeds/built (synthetic")
    assert json.loads(run.stdout)["model"]["fingerprint"] == "runs/trained"


def test_all_runs_what_it_finds_and_lists_the_rest(hoi, world, tmp_path):
    for name in ("data/status", "data/ego4d"):
        Path(name).mkdir(parents=True)
    test_status.write_file(tmp_path / "data/status", test_status.RECORDS)
    test_status.write_images(tmp_path / "data/status", test_status.RECORDS)
    test_egomcq.write_dataset(tmp_path / "data/ego4d")
    run = hoi("eval", *MODEL, "--suite", "all", "--data", "data", f"--data=dehoi={world}", "--json")
    record = json.loads(run.stdout)
    assert list(record["suites"]) == ["dehoi", "status", "egomcq"]
    assert list(record["not_run"]) == ["clips", "droid", "ek-mir", "ek-mir-unseen"]


def test_a_factory_in_the_working_folder(hoi, world, monkeypatch):
    monkeypatch.syspath_prepend("restored-after-the-test")
    Path("my_model.py").write_text("from evaluation.models import Constant as build")
    run = hoi("eval", "--model", "my_model:build", "--data", world / "original.csv", "--json")
    suites = json.loads(run.stdout)["suites"]
    assert (list(suites), suites["clips"]["metrics"]["top1"]) == (["clips"], 100 / 16)


def test_a_result_is_not_overwritten(hoi, world):
    arguments = ("eval", *MODEL, "--suite", "clips", "--data", world, "--out", "out")
    assert hoi(*arguments).returncode == 0
    before = Path("out/results.json").read_text()
    again = hoi(*arguments, "--frames", 2)
    assert (again.returncode, Path("out/results.json").read_text()) == (1, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--suite", "status"], "needs STATUS_Bench.json"),
        (["--suite", "droid", "--data", "WORLD"], "needs: DROID"),
        (["--suite", "all", "--data", "egomcq=WORLD"], "needs: egomcq.json"),
        (["--suite", "all", "--data", "."], "holds no suite's data"),
        (["--suite", "clips", "--data", "WORLD", "--data", "dehoi=WORLD"], "Add --suite dehoi"),
        (["--suite", "mir"], "Unknown suite 'mir'"),
        (["--data", "mir=WORLD"], "Unknown suite 'mir'"),
        (["--data", "nowhere"], "nowhere: does not exist"),
        (["--data", "WORLD", "--device", "tpu"], "no device 'tpu'"),
        (["--data", "WORLD", "--decoder", "vlc"], "Unknown decoder"),
        (["--data", "WORLD", "--model", "absent:build"], "Cannot import absent"),
        (["--data", "WORLD", "--model", "json:build"], "no function or class build"),
        (["--data", "WORLD", "--model", "builtins:dict"], "has no embed_videos"),
        (["--data", "WORLD", "--model", "json:loads"], "takes arguments"),
    ],
)
def test_errors_are_short_and_write_nothing(hoi, world, arguments, message):
    run = hoi("eval", *MODEL, *(item.replace("WORLD", str(world)) for item in arguments))
    assert (run.returncode, run.stdout) == (1, "")
    assert message in run.stderr.splitlines()[-1]
    assert not list(Path().iterdir())
