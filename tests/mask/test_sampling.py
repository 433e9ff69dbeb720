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


def the_lower_half(hand, thing, noise):
    return (torch.arange(hand.shape[1]) >= 8).expand_as(hand)


def test_an_own_strategy_alone_and_in_a_mix():
    assert masked({0}, {1}, the_lower_half) == [set(range(8, 16))] * 50
    draws = masked({0}, {1}, {the_lower_half: 0.5, "hand": 0.5})
    assert all((0 in m) != (m == set(range(8, 16))) for m in draws)
    assert 15 < sum(0 in m for m in draws) < 35


def test_a_strategy_that_gives_indices_is_refused():
    with pytest.raises(ValueError, match=r"each tubelet a priority, \[1, 16\], not \[1, 8\]"):
        sample_mask(*sets({0}, {1}), strategy=lambda hand, thing, noise: noise.argsort()[:, :8])


def test_videomae_and_vjepa_take_the_token_layouts():
    from transformers import VideoMAEConfig, VideoMAEModel, VJEPA2Config, VJEPA2Model

    mask = sample_mask(*sets({0, 5}, {1}, 2), ratio=0.25, generator=seeded())
    pixels = torch.randn(2, 6, 3, 32, 32, generator=seeded())
    hidden = torch.zeros(2, 16).scatter(1, mask.masked, 1).view(2, 1, 1, 4, 4)
    spoilt = pixels + hidden.repeat_interleave(8, -1).repeat_interleave(8, -2)
    sizes = {"patch_size": 8, "hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}

    mae = VideoMAEModel(VideoMAEConfig(**sizes, image_size=32, num_frames=6)).eval()
    clean, other = (mae(x, mask.token_flags(3)).last_hidden_state for x in (pixels, spoilt))
    assert clean.shape == (2, 3 * 12, 24) and torch.equal(clean, other)

    config = VJEPA2Config(**sizes, crop_size=32, pred_num_hidden_layers=1, pred_hidden_size=72)
    context, target = mask.token_indices(3)
    out = VJEPA2Model(config).eval()(pixels, context_mask=[context], target_mask=[target])
    assert torch.equal(out.masked_hidden_state.flatten(0, 1), out[0][~mask.token_flags(3)])
    assert out.predictor_output.last_hidden_state.shape == (2, 3 * 4, 24)
