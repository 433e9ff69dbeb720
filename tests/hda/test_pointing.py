import pytest
import torch
import torch.nn.functional as F

from hoi_hda.pointing import Pointers, box_coverage, pointing_loss


@pytest.mark.parametrize("seed", range(5))
def test_coverage_counts_the_pixels_of_each_box_in_each_tube(seed):
    torch.manual_seed(seed)
    corners = torch.randint(25, (3, 2, 2)).sort(dim=1).values.flatten(1)
    picture = torch.zeros(24, 24)
    for left, top, right, bottom in corners:
        picture[top:bottom, left:right] += 1
    expected = F.avg_pool2d(picture[None], 6).flatten() / 16
    torch.testing.assert_close(box_coverage(corners / 24, 16), expected)


def test_pointers_add_nothing_at_first_and_learn_to_look_inside_boxes():
    torch.manual_seed(0)
    pointers, inside = Pointers(token_width=8, tubes=9, embed_dim=4), torch.rand(32, 2, 9, 2) < 0.2
    tokens = torch.randn(32, 2, 9, 8) + F.pad(4.0 * inside, (0, 6))
    assert not pointers(tokens).embedding.any()
    optimiser = torch.optim.Adam([pointers.look], 0.05)
    for _ in range(30):
        optimiser.zero_grad()
        pointing_loss(pointers(tokens).logits, inside.float()).backward()
        optimiser.step()
    hit = inside.take_along_dim(pointers(tokens).logits.argmax(dim=2, keepdim=True), dim=2)
    assert hit[inside.any(dim=2, keepdim=True)].float().mean() > 0.95


def test_a_frame_without_a_box_teaches_nothing():
    logits = torch.randn(1, 2, 9, 2, requires_grad=True)
    coverage = torch.zeros(1, 2, 9, 2)
    coverage[0, 0, 3, 0] = 0.1
    pointing_loss(logits, coverage).backward()
    assert logits.grad.any(dim=2)[0].tolist() == [[True, False], [False, False]]
