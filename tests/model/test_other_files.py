"""A file that does not load is called what it is."""

import zipfile

import pytest
import torch
from safetensors.torch import load_file

import hoi_model
from hoi_data import InputError


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("visual.transformer.resblocks.0.attn.Wqkv.weight visual.conv1.weight", "an AVION"),
        ("module.textual.token_embedding.weight module.visual.conv1.weight", "an AVION"),
        ("visual.temporal_embed textual.transformer.layer.0.ffn.lin1.bias", "a DistilBERT"),
        ("visual.conv1.weight token_embedding.weight", "a CLIP model"),
        ("video_model.blocks.0.timeattn.qkv.weight", "an EgoVLP"),
        ("vision_model.embeddings.patch_embedding.weight", "a transformers model"),
        ("conv1.weight textual.bias", r"plain state_dict \(conv1.weight, .* none of the kinds"),
    ],
)
@pytest.mark.parametrize("key", [None, "state_dict", "model"])
def test_other_models(tmp_path, names, message, key):
    state = dict.fromkeys(names.split(), torch.zeros(1))
    torch.save({key: state, "epoch": 3} if key else state, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        hoi_model.load(tmp_path / "a.pt")


def test_our_own_state_dict(tiny_lavila, tiny_decoder, tmp_path):
    torch.save(hoi_model.load(tiny_lavila, tiny_decoder).state_dict(), tmp_path / "a.pt")
    with pytest.raises(InputError, match=r"plain state_dict of a hoi model.*hoi export"):
        hoi_model.load(tmp_path / "a.pt")


def test_lavilas_own_state_dict_loads(tiny_lavila, tmp_path):
    state = {f"_orig_mod.{name}": value for name, value in load_file(tiny_lavila).items()}
    torch.save(state, tmp_path / "a.pt")
    assert hoi_model.load(tmp_path / "a.pt").fingerprint == hoi_model.load(tiny_lavila).fingerprint


def archive(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("run/config.yaml", "")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.pth", lambda path: path.write_text("<!DOCTYPE html>"), "is a web page"),
        ("a.pth", lambda path: path.write_text("version https://git-lfs.github"), "LFS pointer"),
        ("a.pth", lambda path: path.write_bytes(b'\x10\0\0\0\0\0\0\0{"a": 1}'), "is a safetensors"),
        ("a.pth", lambda path: torch.save({"state": {}, "lr": 1}, path), "the keys state, lr"),
        ("a.pth", lambda path: torch.save(torch.ones(1), path), "holds a Tensor"),
        ("a.zip", archive, "is an archive"),
        ("a.csv", lambda path: path.write_text("video,text\n"), "none of the kinds"),
    ],
)
def test_other_files(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        hoi_model.load(tmp_path / name)
