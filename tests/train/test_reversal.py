"""Clips that also train backwards, under their opposite text."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from hoi_core.run_folder import RunFolder
from hoi_data import read_manifest, write_manifest
from hoi_data.provenance.history import run_texts
from hoi_data.training import Augmentation, Sampling, as_training_set, with_reversed_clips
from hoi_train import train
from train import small

SAMPLING = Sampling(size=32)
ROWS = [
    ("open jar", "open", "jar", "Close  Jar"),
    ("stir tea", "stir", "tea", "Stir tea"),
    ("close jar", "close", "jar", ""),
    ("take cup", "take", "cup", "put cup"),
]


@pytest.fixture
def clips(manifest):
    return [
        replace(clip, text=text, verbs=(verb,), nouns=(noun,), extra={"opposite": opposite})
        for clip, (text, verb, noun, opposite) in zip(read_manifest(manifest), ROWS, strict=False)
    ]


def words(data, index):
    text, verbs, nouns = data.labels(index)
    return text, [data.verbs[verb] for verb in verbs], [data.nouns[noun] for noun in nouns]


def test_a_reversed_clip_keeps_its_noun_and_takes_the_verb_of_its_new_text(clips):
    data = with_reversed_clips(as_training_set(clips))
    assert [words(data, index) for index in range(4, len(data))] == [
        ("close jar", ["close"], ["jar"]),
        ("put cup", [], ["cup"]),
    ]
    assert data.as_clips() == clips


@pytest.mark.parametrize("changes", [Augmentation(), Augmentation(crop_scale=0.5, flip=0.5)])
def test_frames_and_boxes_are_reversed_together(clips, changes):
    data = pickle.loads(pickle.dumps(with_reversed_clips(as_training_set(clips))))
    forwards, backwards = (
        changes.load(data, index, SAMPLING, np.random.default_rng(0)) for index in (3, 5)
    )
    for ours, theirs in zip(backwards, forwards, strict=True):
        assert torch.equal(ours, theirs.flip(0))
    assert not torch.equal(backwards.frames, forwards.frames)
    assert not torch.equal(backwards.hand_boxes, forwards.hand_boxes)


def test_only_the_sources_that_have_opposites_grow(clips, manifest):
    plain = as_training_set(manifest)
    assert with_reversed_clips(plain) is plain
    data = with_reversed_clips(as_training_set([plain, as_training_set(clips)]))
    assert len(data) == len(plain) + 6
    last, source = (data.load(len(plain) + index, SAMPLING) for index in (5, 3))
    assert torch.equal(last.frames, source.frames.flip(0))


@pytest.mark.parametrize(("switch", "count"), [("true", 6), ("false", 4)])
def test_a_run_trains_on_them_when_asked(clips, tmp_path, switch, count):
    write_manifest(data := tmp_path / "clips.csv", clips)
    keys = f"data.time_reversal={switch}", "train.max_steps=1", "data.workers=0"
    run = train(small.config(*keys), tmp_path / "run", data=data).run
    assert RunFolder(run).record()["clips"] == count
    assert ("put cup" in run_texts(run)) == (count == 6)
