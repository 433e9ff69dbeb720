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
    optimiser = torch.optim.Adam(pointers.parameters(), 0.003)
    for _ in range(60):
        optimiser.zero_grad()
        pointing_loss(pointers(tokens).logits, inside.float()).sum().backward()
        optimiser.step()
    hit = inside.take_along_dim(pointers(tokens).logits.argmax(dim=2, keepdim=True), dim=2)
    assert hit[inside.any(dim=2, keepdim=True)].float().mean() > 0.95


def test_pointers_put_each_visible_token_in_its_own_place():
    torch.manual_seed(0)
    pointers, tokens = Pointers(token_width=8, tubes=9, embed_dim=4), torch.randn(2, 3, 9, 8)
    order = torch.rand(2, 9).argsort()
    shuffled = pointers(tokens.take_along_dim(order[:, None, :, None], dim=2), order).logits
    expected = pointers(tokens).logits.take_along_dim(order[:, None, :, None], dim=2)
    torch.testing.assert_close(shuffled, expected)


def test_a_frame_without_a_box_teaches_nothing():
    logits = torch.randn(1, 2, 9, 2, requires_grad=True)
    coverage = torch.zeros(1, 2, 9, 2)
    coverage[0, 0, 3, 0] = 0.1
    pointing_loss(logits, coverage).sum().backward()
    assert logits.grad.any(dim=2)[0].tolist() == [[True, False], [False, False]]
