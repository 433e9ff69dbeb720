import pytest
import torch
import torch.nn.functional as F

import hoi_model
from hoi_data import InputError, read_manifest
from hoi_encoder.siglip import SIGLIP
from hoi_mask import sample_mask
from hoi_model.building import ModelOptions, build


@pytest.fixture(scope="module")
def model(tiny_lavila, tiny_decoder):
    torch.manual_seed(0)
    return build(ModelOptions(base=str(tiny_lavila), decoder=str(tiny_decoder))).eval()


def clip(frames, height=50, width=60):
    return torch.randint(256, (frames, height, width, 3), dtype=torch.uint8)


def test_pixels_in_masked_tubes_change_nothing(model):
    pixels, nothing = torch.randn(3, 4, 3, 42, 42), torch.zeros(3, 9, dtype=torch.bool)
    mask = sample_mask(nothing, nothing)
    hidden = nothing.scatter(1, mask.masked, True).view(3, 1, 1, 3, 3)
    hidden = hidden.repeat_interleave(14, -1).repeat_interleave(14, -2)
    before = model(pixels, mask.visible)
    after = model(pixels.masked_fill(hidden, torch.nan), mask.visible)
    assert all(map(torch.equal, before[:4], after[:4]))
    assert not torch.equal(before.video, model(pixels.masked_fill(~hidden, 1), mask.visible).video)


def test_clips_of_any_length_and_size_embed_as_they_do_alone(model):
    clips = [clip(4), clip(4, 31, 77), clip(1), clip(16), clip(4)]
    together = model.embed_videos(clips)
    torch.testing.assert_close(together, torch.cat([model.embed_videos([c]) for c in clips]))
    torch.testing.assert_close(together.norm(dim=1), torch.ones(5))
    assert model.embed_videos([]).shape == model.embed_texts([]).shape == (0, 48)


@pytest.mark.parametrize("bad", [clip(4).float(), clip(4)[0], clip(0), clip(4).movedim(3, 1)])
def test_other_clips_are_refused(model, bad):
    with pytest.raises(InputError, match=r"uint8 \[T, H, W, 3\]"):
        model.embed_videos([bad])


def test_embedding_during_training_uses_no_dropout(model):
    clips = [clip(4)]
    expected = model.embed_videos(clips)
    try:
        assert torch.equal(model.train().embed_videos(clips), expected) and model.training
    finally:
        model.eval()


def test_siglip_equals_transformers_and_training_starts_there(sample_data):
    import transformers

    clips = read_manifest(sample_data / "footage/clips.csv")[::16]
    frames, texts = [c.read_frames(count=4) for c in clips], [c.text for c in clips]
    reference = transformers.SiglipModel.from_pretrained(SIGLIP)
    processor = transformers.SiglipProcessor.from_pretrained(SIGLIP)
    images = [frame.numpy() for video in frames for frame in video]
    inputs = processor(text=texts, images=images, padding="max_length", return_tensors="pt")
    with torch.no_grad():
        each_frame = reference.vision_model(inputs["pixel_values"]).pooler_output
        text = reference.text_model(inputs["input_ids"]).pooler_output
    video = each_frame.unflatten(0, (-1, 4)).mean(dim=1)
    for ours in (hoi_model.load("siglip"), build(ModelOptions(base="siglip"))):
        assert (ours.embed_videos(frames) - F.normalize(video)).abs().max() < 1e-4
        assert (ours.embed_texts(texts) - F.normalize(text)).abs().max() < 1e-4
