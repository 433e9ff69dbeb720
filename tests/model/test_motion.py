"""The `motion` recipe: V-JEPA 2 with its pooler, DINOv2, the pair of towers, and masked views."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import transformers

import hoi_model
from benchmarks import motion_study
from hoi_core.cache import clear_cache
from hoi_data import InputError, World, read_manifest, write_manifest, write_world
from hoi_encoder import load_dinov2, load_siglip, load_vjepa, pair_towers
from hoi_encoder.paired import TowerPair
from hoi_mask import sample_mask
from hoi_model import ModelOptions, build, pretrained
from hoi_model.prediction import detect, explain
from hoi_predict import export_onnx
from hoi_train import Callback, load_config, train
from train import own, small

close = partial(torch.testing.assert_close, atol=1e-5, rtol=1e-4)
CLIPS = list(
    torch.randint(256, (2, 4, 40, 52, 3), generator=torch.Generator().manual_seed(0)).byte()
)
TEXTS = ["cut the onion", "open a jar"]
MASKED = "mask.ratio=0.5", "mask.views=2"


@pytest.fixture(autouse=True)
def offline(tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "SIGLIP", str(tiny_siglip))
    monkeypatch.setenv("HOI_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)


def classifier(size):
    sizes = {"hidden_size": 48, "num_attention_heads": 2, "num_hidden_layers": 1}
    sizes |= {f"pred_{name}": size for name, size in sizes.items()}
    config = transformers.VJEPA2Config(
        crop_size=size, patch_size=8, initializer_range=0.2, num_pooler_layers=1, **sizes
    )
    torch.manual_seed(0)
    return transformers.VJEPA2ForVideoClassification(config).eval()


@pytest.fixture(scope="module")
def vjepa(tmp_path_factory):
    classifier(32).save_pretrained(folder := tmp_path_factory.mktemp("vjepa"))
    return folder


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.Dinov2Config(image_size=28, patch_size=7, layerscale_value=0.5, **sizes)
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return folder


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_world(World(count=8, size=48, frames=4), tmp_path_factory.mktemp("world"))


@pytest.fixture
def config(vjepa, tiny_siglip, manifest):
    towers = [f"model.base={vjepa}", f"model.image_tower={tiny_siglip}", "model.image_size=16"]
    quick = ["train.max_steps=4", "train.batch_size=4", "train.device=cpu", "data.workers=0"]
    shared = [*towers, *quick, "model.frames=4", f"data.path={manifest}"]
    return lambda *overrides: load_config("motion", [*shared, *overrides])


@torch.no_grad()
@pytest.mark.parametrize("size", [32, 16])
def test_the_pooler_equals_transformers_at_any_size(vjepa, size):
    tower, theirs = load_vjepa(vjepa, pooler=True).resized(size), classifier(size)
    pixels = torch.randn(2, 4, 3, size, size)
    tokens, expected = tower(pixels), theirs.vjepa2.get_vision_features(pixels)
    close(tower.patch_tokens(tokens, 4).flatten(1, 2), expected)
    close(tower.pool(tokens, 4), theirs.pooler(expected))


@torch.no_grad()
@pytest.mark.parametrize("size", [28, 42])
def test_dinov2_equals_transformers_at_any_size(dinov2, size):
    tower, pixels = load_dinov2(dinov2).resized(size), torch.randn(2, 3, 3, size, size)
    expected = transformers.AutoModel.from_pretrained(dinov2)(pixels.flatten(0, 1))
    close(tower(pixels).flatten(0, 1), expected.last_hidden_state)


@torch.no_grad()
def test_a_pair_gives_what_each_tower_does(vjepa, tiny_siglip):
    motion, image = load_vjepa(vjepa, pooler=True).resized(16), load_siglip(tiny_siglip)[0]
    pair, frames = pair_towers(motion, image), 255 * torch.rand(2, 4, 3, 32, 32)

    def normalised(tower):
        mean, std = torch.tensor([tower.preprocessing.mean, tower.preprocessing.std])
        return (frames - mean[:, None, None]) / std[:, None, None]

    moving = motion(normalised(motion).unflatten(4, (16, 2)).unflatten(3, (16, 2)).mean((4, 6)))
    still, both = image(normalised(image)[:, 2:3]), pair(normalised(pair))
    close(pair.pool(both, 4), torch.cat([motion.pool(moving, 4), image.pool(still, 1)], dim=1))
    tokens = pair.patch_tokens(both, 4)
    close(tokens[..., :48], motion.patch_tokens(moving, 4))
    close(tokens[:, 0, 1, 48:], still[:, [2, 3, 6, 7]].mean(dim=1))  # The top right tube


@torch.no_grad()
@pytest.mark.parametrize("size", [16, 32])
@pytest.mark.parametrize("image", ["tiny_siglip", "dinov2"])
def test_a_masked_tube_is_hidden_from_both_towers(vjepa, image, size, request):
    beside = hoi_model.load(request.getfixturevalue(image)).video
    pair = pair_towers(load_vjepa(vjepa, pooler=True).resized(size), beside)
    grid, pixels = pair.config, torch.randn(2, 5, 3, 32, 32)
    mask = sample_mask(*torch.zeros(2, 2, grid.tubes, dtype=torch.bool), strategy="random")
    hidden = mask.token_flags(1).view(2, 1, 1, grid.side, grid.side)
    hidden = hidden.repeat_interleave(grid.patch_size, 3).repeat_interleave(grid.patch_size, 4)
    close(pair(pixels + 9 * hidden, mask.visible), pair(pixels, mask.visible))
    assert not torch.allclose(pair(pixels + ~hidden, mask.visible), pair(pixels, mask.visible))


@pytest.mark.parametrize("recipe", [[], MASKED, [*MASKED, "model.probe=true"]])
def test_it_resumes_and_exports_and_the_cache_changes_nothing(config, recipe, tmp_path):
    train(config(*recipe), tmp_path / "whole")
    train(config(*recipe), tmp_path / "run", callbacks=[own.StopAtTwo()])
    train(config(*recipe), tmp_path / "run", resume=True)
    assert small.same_weights(tmp_path / "run", tmp_path / "whole")
    train(config(*recipe, "train.cache_gigabytes=0"), tmp_path / "plain")
    cached, plain = ([s["loss"] for s in small.metrics(tmp_path / n)] for n in ("run", "plain"))
    assert cached == pytest.approx(plain, rel=1e-3)

    hoi_model.export(tmp_path / "run", tmp_path / "one.safetensors")
    run, exported = (hoi_model.load(tmp_path / name) for name in ("run", "one.safetensors"))
    close(exported.embed_videos(CLIPS), run.embed_videos(CLIPS))
    close(exported.embed_texts(TEXTS), run.embed_texts(TEXTS))


@pytest.fixture
def passes(monkeypatch):
    """The number of tubes that went into the towers, for each clip that they have run on."""
    seen, forward = [], TowerPair.forward

    def counted(tower, pixels, visible=None):
        seen.extend([tower.config.tubes if visible is None else visible.shape[1]] * len(pixels))
        return forward(tower, pixels, visible)

    monkeypatch.setattr(TowerPair, "forward", counted)
    return seen


def test_views_are_computed_once_for_every_seed_and_head(config, passes, tmp_path):
    train(config(*MASKED, "model.image_size=32"), tmp_path / "first")
    assert sorted(passes) == [8] * 16 + [16] * 8
    for index, other in enumerate(["train.seed=1", "model.probe=true"]):
        train(config(*MASKED, "model.image_size=32", other), tmp_path / f"{index}")
    assert len(passes) == 24


def test_views_that_are_lost_are_computed_again(config, passes, tmp_path, monkeypatch):
    class Clear(Callback):
        def on_step(self, *_):
            clear_cache()

    monkeypatch.setattr("hoi_train.frozen.SMALL_BYTES", 0)
    train(config(*MASKED, "data.box_shift=4"), tmp_path / "sound")
    before = len(passes)
    train(config(*MASKED, "data.box_shift=4"), tmp_path / "lost", callbacks=[Clear()])
    sound, lost = ([s["loss"] for s in small.metrics(tmp_path / n)] for n in ("sound", "lost"))
    assert len(passes) > before and lost == pytest.approx(sound, rel=1e-3)


def test_two_views_of_an_even_mix_hide_the_hand_once_and_the_object_once(vjepa):
    mix = "mask.mix.hand=0.5", "mask.mix.object=0.5", "mask.mix.background=0"
    made = small.trainer(f"model.base={vjepa}", "model.train_blocks=0", *MASKED, *mix)
    left, right = torch.tensor([[0, 0, 0.5, 1], [0.5, 0, 1, 1]]).view(2, 1, 1, 1, 4)
    for index in range(8):
        sample = made.data.load(index, made.batches.sampling)
        draws = [made.batches.view_of(sample, view)[1][None] for view in range(2)]
        hand, thing = (made.objective.mask_of(left, right, noise).masked % 4 for noise in draws)
        assert (hand < 2).all() and (thing >= 2).all()


def test_a_run_explains_itself_and_is_a_base_for_the_same_recipe(config, tmp_path):
    train(config(), tmp_path / "run")
    run = hoi_model.load(tmp_path / "run")
    assert explain(run, CLIPS[0], TEXTS, detect(run, CLIPS[0])).scores["whole"].shape == (2,)
    close(
        build(config(f"model.base={tmp_path / 'run'}").model).embed_videos(CLIPS),
        run.embed_videos(CLIPS),
    )
    with pytest.raises(InputError, match="trained with its tower as it is, at 16 pixels"):
        build(config(f"model.base={tmp_path / 'run'}", "model.image_size=32").model)


def test_a_pair_starts_from_the_image_models_embedding(config, tiny_siglip):
    model, middles = build(config().model), [clip[2:3] for clip in CLIPS]
    image = hoi_model.load(tiny_siglip, resize=model.spec.preprocessing.resize)
    close(model.embed_videos(CLIPS), image.embed_videos(middles))


def test_without_boxes_only_a_linear_probe_trains(config, manifest, tmp_path):
    bare = [replace(clip, cues=None) for clip in read_manifest(manifest)]
    train(config("train.max_steps=1"), tmp_path / "run", data=bare)
    assert hoi_model.load(tmp_path / "run").decoder is None


def test_a_run_names_the_image_tower_that_has_gone(config, tiny_siglip, tmp_path):
    folder = shutil.copytree(tiny_siglip, tmp_path / "image")
    train(config(f"model.image_tower={folder}", "train.max_steps=1"), tmp_path / "run")
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="image, which is gone"):
        hoi_model.load(tmp_path / "run")


@pytest.mark.parametrize(
    ("base", "options", "message"),
    [
        ("tiny_siglip", {"pooler": True}, "Only V-JEPA 2 has an attentive pooler"),
        ("tiny_siglip", {"image_tower": "siglip"}, "V-JEPA 2 beside SigLIP"),
        ("vjepa", {"image_size": 20}, "a multiple of 8"),
        ("vjepa", {"image_size": 0}, "a multiple of 8"),
    ],
)
def test_a_variant_that_cannot_be_is_refused(base, options, message, request):
    with pytest.raises(InputError, match=message):
        build(ModelOptions(base=str(request.getfixturevalue(base)), **options))


def test_dinov2_trains_and_loads_again(dinov2, tmp_path):
    for blocks in (0, 1):
        keys = f"model.base={dinov2}", f"model.train_blocks={blocks}", "model.image_size=21"
        train(small.config(*keys, *MASKED), tmp_path / f"{blocks}")
        assert hoi_model.load(tmp_path / f"{blocks}").embed_videos(CLIPS).shape == (2, 32)


@pytest.mark.slow
def test_it_exports_to_onnx(config, tmp_path):
    train(config("train.max_steps=1"), tmp_path / "run")
    assert export_onnx(tmp_path / "run", tmp_path / "a.onnx").difference < 1e-4


@pytest.mark.slow
def test_the_study_never_trains_on_what_it_scores(vjepa, manifest, tmp_path, monkeypatch):
    clips = [replace(c, group="ab"[i % 2]) for i, c in enumerate(read_manifest(manifest))]
    write_manifest(data := tmp_path / "clips.csv", clips)
    testbeds = {tmp_path / "a": clips[::2], tmp_path / "b": clips[3::2]}  # One clip was dropped.
    for testbed, listed in testbeds.items():
        for variant in motion_study.VARIANTS:
            write_manifest(testbed / f"{variant}.csv", listed)
    trained = []

    def noting(*args, data, **keys):
        trained.append({clip.group for clip in data})
        return train(*args, data=data, **keys)

    monkeypatch.setattr(motion_study, "train", noting)
    keys = [f"model.base={vjepa}", "model.image_size=16", "train.max_steps=2", "data.workers=0"]
    motion_study.held_out(data, tmp_path / "held", settings=keys, chosen_on=["a"])
    motion_study.masking(data, [*testbeds], tmp_path / "masks", seeds=1, settings=keys)
    assert trained == [{"b"}, {"a"}] * 4
    assert "The rest (4)" in (tmp_path / "held/study.md").read_text()
    assert "Hand-object over no masking" in (tmp_path / "masks/study.md").read_text()
    assert "Top-1 of 7 clips" in (tmp_path / "masks/study.md").read_text()


def test_a_leads_interval_covers_both_seeds_and_clips():
    by_seed = np.repeat([[0.0], [1.0]], 50, axis=1)
    assert motion_study.lead(by_seed) == motion_study.lead(by_seed.T) == "+50.0 [+0.0, +100.0]"


def test_siglip_reads_underscores_as_spaces_and_says_when_it_cuts(tiny_siglip, caplog):
    text = load_siglip(tiny_siglip)[1]
    assert text.tokenize(["lazy_dog"]).equal(text.tokenize(["lazy dog"]))
    text.tokenize(["a" * 62])  # With the mark of a word's start and the end token, it just fits.
    assert not caplog.text
    text.tokenize(["fox", "a" * 63])
    assert "reads 64 tokens" in caplog.text


def test_a_run_resumes_with_its_image_tower_moved_but_not_replaced(config, tiny_siglip, tmp_path):
    train(config("train.max_steps=1"), run := tmp_path / "run")
    moved = shutil.copytree(tiny_siglip, tmp_path / "moved")
    assert (
        train(config("train.max_steps=2", f"model.image_tower={moved}"), run, resume=True).step == 2
    )
    other = shutil.copytree(tiny_siglip, tmp_path / "other")
    transformers.SiglipModel(transformers.AutoConfig.from_pretrained(other)).save_pretrained(other)
    for tower in (other, "null"):
        with pytest.raises(InputError):
            train(config("train.max_steps=3", f"model.image_tower={tower}"), run, resume=True)
