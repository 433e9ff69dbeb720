import os
import subprocess
import sys
from fractions import Fraction
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import pytest
import torch

from hoi_mask import tubelet_sets
from hoi_mask.tubelets import covered_patches, fastest_form

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is for Linux")


def hand_set(*boxes, **sizes):
    boxes = torch.tensor(boxes, dtype=torch.float32)[None, :, None]
    sizes = {"image_size": 28, "patch_size": 14} | sizes
    return tubelet_sets(boxes, torch.zeros_like(boxes), **sizes)[0][0].nonzero()[:, 0].tolist()


def test_exactly_half_is_not_enough():
    assert hand_set([0, 0, 7, 14]) == []
    assert hand_set([0, 0, 7.01, 14]) == [0]


def test_order_is_row_major():
    assert hand_set([14, 0, 28, 14]) == [1]
    assert hand_set([0, 14, 14, 28], image_size=(28, 42)) == [3]


def test_any_frame_counts_but_boxes_do_not_add_up():
    assert hand_set([0, 0, 14, 14], [14, 14, 28, 28]) == [0, 3]
    assert hand_set([0, 0, 6, 14], [8, 0, 14, 14]) == []


@pytest.mark.parametrize("box", [[0, 0, 0, 0], [28, 28, 0, 0], [0, 0, float("nan"), 28]])
def test_a_box_without_area_is_absent(box):
    assert hand_set(box) == []


def test_agrees_with_exact_arithmetic():
    generator = torch.Generator().manual_seed(0)
    boxes = torch.randint(-8, 100, (20, 2, 2, 4), generator=generator) / 4
    found = tubelet_sets(boxes, boxes.flip(0), image_size=(12, 20), patch_size=4)

    def covers(box, row, column):
        left, top, right, bottom = map(Fraction, box)
        width = max(min(right, 4 * column + 4) - max(left, 4 * column), 0)
        return width * max(min(bottom, 4 * row + 4) - max(top, 4 * row), 0) > 8

    expected = [
        [any(covers(box, *patch) for box in clip) for patch in product(range(3), range(5))]
        for clip in boxes.flatten(1, 2).tolist()
    ]
    assert any(map(any, expected))
    assert found[0].tolist() == expected
    assert found[1].tolist() == expected[::-1]


def test_bad_shapes_are_refused():
    boxes = torch.zeros(1, 1, 1, 4)
    with pytest.raises(ValueError, match="do not tile"):
        tubelet_sets(boxes, boxes, image_size=244, patch_size=14)
    with pytest.raises(ValueError, match=r"\[B, T, K, 4\]"):
        tubelet_sets(boxes[0], boxes, image_size=224, patch_size=14)


@needs_triton
@pytest.mark.parametrize(
    ("check", "interpret"),
    [("interpreted", "1"), pytest.param("compiled", "0", marks=pytest.mark.slow)],
)
def test_kernel_without_a_gpu(check, interpret, tmp_path):
    # Triton reads the variable on import, and cannot compile under the interpreter.
    script = Path(__file__).with_name("kernel_checks.py")
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, script, check], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == f"{check}: passed", done.stderr


@needs_triton
def test_a_kernel_that_cannot_run_is_left_with_one_warning(caplog):
    fastest_form.cache_clear()
    for _ in range(2):  # Triton fails on a CPU as it does without a compiler: at the launch.
        assert fastest_form(torch.device("cpu")) is covered_patches
    assert caplog.text.count("Triton cannot run here") == 1
