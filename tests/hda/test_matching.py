import pytest
import torch
from scipy.optimize import linear_sum_assignment

from hoi_hda import assign, box_cost
from hoi_hda.boxes import is_present, to_corners


@pytest.mark.parametrize("shape", [(50, 1, 1), (50, 2, 2), (5, 10, 2, 10), (50, 4, 12), (9, 7, 7)])
def test_agrees_with_scipy(shape):
    cost = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    expected = [linear_sum_assignment(one)[1].tolist() for one in cost.flatten(0, -3)]
    assert assign(cost)[0].flatten(0, -2).tolist() == expected


def test_absent_targets_take_no_query_from_the_others():
    torch.manual_seed(0)
    predicted = torch.rand(200, 4, 4) / 2 + 0.1
    targets = to_corners(torch.rand(200, 4, 4) / 2 + 0.1) * (torch.rand(200, 4, 1) < 0.6)
    [matched] = assign(box_cost(predicted, targets))
    for ours, theirs, found in zip(predicted, targets, matched, strict=True):
        present = is_present(theirs)
        expected = linear_sum_assignment(box_cost(ours, theirs[present]))[1]
        assert found[present].tolist() == expected.tolist()


def test_empty_batches_and_bad_costs():
    assert [m.shape for m in assign(torch.zeros(0, 2, 3), torch.zeros(4, 0, 3))] == [(0, 2), (4, 0)]
    with pytest.raises(FloatingPointError):
        assign(torch.full((1, 2, 2), torch.nan))
    with pytest.raises(ValueError, match="3 targets"):
        assign(torch.zeros(1, 3, 2))
