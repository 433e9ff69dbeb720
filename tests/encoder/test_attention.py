"""The attention kernel against the plain form, with and without a GPU."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from hoi_encoder.attention import Groups, kernel_works, tiling

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is for Linux")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "interpret"), [("interpreted", "1"), ("in_a_compiled_tower", "1"), ("compiled", "0")]
)
def test_kernel_without_a_gpu(check, interpret, tmp_path):
    # Triton reads the variable on import, and cannot compile under the interpreter.
    script = Path(__file__).with_name("kernel_checks.py")
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, script, check], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == f"{check}: passed", done.stderr


@pytest.mark.parametrize("frames", [1, 4, 16, 32])
def test_tiles_over_time_are_nearly_full(frames):
    sizes = tiling(torch.empty(1, 1 + frames * 128, 3072), Groups(16, frames, True, True))
    assert sizes["TILES"] * sizes["BLOCK"] == frames * 128


def test_a_kernel_that_cannot_run_is_left_with_one_warning(caplog):
    kernel_works.cache_clear()
    for _ in range(2):  # Triton fails on a CPU as it does without a compiler: at the launch.
        assert not kernel_works(torch.device("cpu"))
    assert caplog.text.count("Triton cannot run here") == 1
