"""What the first release wrote still opens. Add a folder for a new format; never change these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from hoi_data.training import open_training_set


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("HOI_CACHE", str(tmp_path / "cache"))
    shutil.copytree(Path(__file__).parent / "stored/v1", tmp_path, dirs_exist_ok=True)


def test_a_run_embeds_as_it_did(hoi):
    hoi("embed", "testbed/original.csv", "--model", "run", "--out", "now.npz")
    now, then = np.load("now.npz"), np.load("embeddings.npz")
    for name in ("video", "hand", "object"):
        np.testing.assert_allclose(now[name], then[name], atol=1e-4)


def test_a_run_resumes_on_prepared_data(hoi):
    assert open_training_set("prepared").labels(1) == ("lower box", [1], [1])
    done = hoi("train", "--resume", "--out=run", "--data=prepared", "train.max_steps=2", "--json")
    assert "from step 1" in done.stderr and json.loads(done.stdout)["metrics"]["box"] > 0


def test_a_testbed_is_scored_and_results_are_reported(hoi):
    scored = hoi("eval", "--model=run", "--suite=dehoi", "--data=testbed", "--frames=4", "--json")
    assert json.loads(scored.stdout)["suites"]["dehoi"]["count"] == 2
    assert "synthetic" in hoi("report", "results", "--out", "report").stdout
