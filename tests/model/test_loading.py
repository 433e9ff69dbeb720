import datetime
import shutil

import pytest
import torch
from safetensors.torch import load_file

import hoi_model
from hoi_data import InputError
from hoi_model import checkpoint
from hoi_model.building import ModelOptions, build
from hoi_model.tensors import write_tensors
from releases import random_state, save_helping_hands, save_lavila


def test_full_size_tsf_b_loads(tmp_path):
    state = random_state("lavila_tsf_b")
    model = hoi_model.load(save_lavila(state, tmp_path / "base.pth"))
    # Ours has no logit scale, and folds CLS's position into the token.
    assert sum(p.numel() for p in model.parameters()) == sum(map(torch.numel, state.values())) - 769
    assert not model.training
    assert model.embed_texts(["#C C opens the door"]).shape == (1, 256)


def test_a_pickled_container_gives_the_same_model(tiny_lavila, tiny_decoder, tmp_path):
    pickled = hoi_model.load(
        save_lavila(load_file(tiny_lavila), tmp_path / "a.pth"),
        save_helping_hands(load_file(tiny_decoder), tmp_path / "b.pth.tar"),
    )
    assert pickled.fingerprint == hoi_model.load(tiny_lavila, tiny_decoder).fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.pop("module.visual.blocks.1.mlp.fc2.bias"), "mlp.fc2.bias is missing"),
        (lambda s: s.update({"module.visual.extra": torch.zeros(1)}), "extra is unknown"),
        (lambda s: s.update({"module.ln_final.bias": torch.zeros(3)}), r"is \[3\], not \[128\]"),
        (lambda s: s.update({"module.fc_cls.weight": torch.zeros(1)}), "classifier"),
    ],
)
def test_nothing_loads_in_part(tiny_lavila, tmp_path, change, message):
    change(state := load_file(tiny_lavila))
    with pytest.raises(InputError, match=message):
        hoi_model.load(save_lavila(state, tmp_path / "a.pth"))


def test_wrong_files_are_named(tiny_lavila, tiny_decoder, tmp_path):
    with pytest.raises(InputError, match="is a Helping Hands decoder"):
        hoi_model.load(tiny_decoder)
    with pytest.raises(InputError, match="is no Helping Hands decoder"):
        hoi_model.load(tiny_lavila, tiny_lavila)
    with pytest.raises(InputError, match="no such model"):
        hoi_model.load("lavila")
    with pytest.raises(InputError, match="has no checkpoint"):
        hoi_model.load(tmp_path)
    large = save_helping_hands(random_state("helping_hands_nq12"), tmp_path / "large.pth")
    with pytest.raises(InputError, match="fits lavila-large"):
        hoi_model.load(tiny_lavila, large)


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
@pytest.mark.parametrize("keep", [0, 5, 100_000])
def test_truncated_files_are_named(tiny_lavila, tmp_path, name, keep):
    whole = save_lavila(load_file(tiny_lavila), tmp_path / "w") if "pth" in name else tiny_lavila
    (tmp_path / name).write_bytes(whole.read_bytes()[:keep])
    with pytest.raises(InputError, match="damaged"):
        hoi_model.load(tmp_path / name)


def test_pickles_outside_the_allow_list_are_refused(tiny_lavila, tmp_path):
    record = {"state_dict": load_file(tiny_lavila), "when": datetime.date(2022, 12, 1)}
    torch.save(record, tmp_path / "a.pth")
    with pytest.raises(InputError, match=r"not safe to load \(datetime.date"):
        hoi_model.load(tmp_path / "a.pth")


@pytest.fixture
def adapted(tiny_lavila, tiny_decoder, tmp_path, monkeypatch):
    """A model with trained adapters on a copy of the base, and its checkpoint."""
    monkeypatch.setenv("HOI_CACHE", str(tmp_path / "cache"))
    base = shutil.copy(tiny_lavila, tmp_path / "base.safetensors")
    torch.manual_seed(0)
    model = build(ModelOptions(base=str(base), decoder=str(tiny_decoder))).eval()
    for parameter in checkpoint.trainable_parameters(model).values():
        torch.nn.init.normal_(parameter, std=0.05)
    checkpoint.write(model, tmp_path / "step.safetensors")
    return model, tmp_path / "step.safetensors", base


def test_a_checkpoint_holds_what_trained_and_an_export_needs_no_base(adapted, tmp_path):
    model, path, base = adapted
    assert all("lora_" in name or name.startswith("reconstruction.") for name in load_file(path))
    pixels = torch.randn(2, 4, 3, 42, 42)
    hoi_model.export(path, tmp_path / "whole.safetensors")
    loaded = hoi_model.load(path)
    base.unlink()
    for other in (loaded, hoi_model.load(tmp_path / "whole.safetensors")):
        torch.testing.assert_close(other.encode_video(pixels), model.encode_video(pixels))
    with pytest.raises(InputError, match="already exists"):
        hoi_model.export(path, tmp_path / "whole.safetensors")


def test_a_base_may_move_to_the_cache_but_not_change(adapted, tmp_path):
    _, path, base = adapted
    expected, state = hoi_model.load(path).fingerprint, load_file(base)
    base.unlink()
    with pytest.raises(InputError, match="which is gone"):
        hoi_model.load(path)
    moved = tmp_path / "cache/base.safetensors"
    write_tensors(moved, state, {})
    assert hoi_model.load(path).fingerprint == expected
    write_tensors(moved, state | {"module.ln_final.bias": torch.ones(128)}, {})
    with pytest.raises(InputError, match="other weights"):
        hoi_model.load(path)
