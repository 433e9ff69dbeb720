import pytest
import torch

from hoi_mask import sample_mask
from hoi_mask.sampling import mask_from_noise

STRATEGIES = ["mixed", "hand", "object", "background", "random"]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def sets(hand, thing, clips=1, tubes=16):
    places = torch.arange(tubes).expand(clips, -1)
    return (torch.isin(places, torch.tensor(list(members))) for members in (hand, thing))


def masked(hand, thing, strategy):
    mask = sample_mask(*sets(hand, thing, 50), strategy=strategy, generator=seeded())
    return [set(row) for row in mask.masked.tolist()]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("ratio", [0, 0.5, 0.75])
def test_every_clip_is_split_into_the_same_counts(strategy, ratio):
    hand, thing = torch.rand(2, 64, 36, generator=seeded()) < torch.linspace(0, 1, 64)[:, None]
    visible, hidden = sample_mask(hand, thing, ratio=ratio, strategy=strategy, generator=seeded())
    assert hidden.shape == (64, round(36 * ratio))
    assert (visible.diff() > 0).all() and (hidden.diff() > 0).all()
    assert (torch.cat([visible, hidden], 1).sort().values == torch.arange(36)).all()


def test_one_entity_is_hidden_and_the_other_is_kept():
    hand, thing = {0, 1, 2}, {3, 4}
    assert all(m >= hand and not m & thing for m in masked(hand, thing, "hand"))
    assert all(m >= thing and not m & hand for m in masked(hand, thing, "object"))
    assert all(not m & (hand | thing) for m in masked(hand, thing, "background"))
    assert set().union(*masked(hand, thing, "random")) == set(range(16))


def test_a_tube_in_both_sets_is_the_hands():
    assert all(1 in m for m in masked({0, 1}, {1, 2}, "hand"))
    assert all(1 not in m and 2 in m for m in masked({0, 1}, {1, 2}, "object"))


def test_a_large_entity_is_subsampled():
    draws = masked(range(12), {15}, "hand")
    assert set().union(*draws) == set(range(12))


def test_the_other_entity_goes_last_when_background_runs_out():
    assert all(m >= {0, 12, 13, 14, 15} for m in masked({0}, range(1, 12), "hand"))


def test_the_mix_is_the_papers():
    hidden = sample_mask(*sets({0}, {1}, 20_000), generator=seeded()).masked
    assert (hidden == 0).any(1).float().mean() == pytest.approx(0.08, abs=0.01)
    assert (hidden == 1).any(1).float().mean() == pytest.approx(0.72, abs=0.01)


def test_a_clips_mask_does_not_depend_on_its_batch():
    hand, thing = torch.rand(2, 9, 16, generator=seeded()) < 0.3
    noise = torch.rand(9, 17, generator=seeded(1))
    whole = mask_from_noise(hand, thing, noise, ratio=0.5, strategy="mixed")
    part = mask_from_noise(hand[4:7], thing[4:7], noise[4:7], ratio=0.5, strategy="mixed")
    assert torch.equal(whole.masked[4:7], part.masked)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "hands"}, "Unknown strategy"),
        ({"strategy": {"hand": 0.5}}, "sum to 1"),
        ({"ratio": 1}, "leave a tubelet"),
        ({"ratio": float("nan")}, "leave a tubelet"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sample_mask(*sets({0}, {1}), **options)
