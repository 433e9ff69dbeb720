from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hoi_data import World, read_frames, read_manifest, testbeds, write_video, write_world
from hoi_data.training import Sampling, WorldSet, open_training_set
from hoi_data.world import NOUNS, VERBS


def test_every_verb_meets_every_noun_equally():
    pairs = Counter((clip.verb, clip.noun) for clip in World(count=64))
    assert len(pairs) == len(VERBS) * len(NOUNS) == 64


def test_a_clip_depends_on_seed_split_and_index_alone():
    def first_frame(**world):
        return World(**world)[3].render([0]).original

    assert np.array_equal(first_frame(count=8), first_frame(count=99))
    assert not np.array_equal(first_frame(), first_frame(split="test"))
    assert not np.array_equal(first_frame(), first_frame(seed=1))


@pytest.mark.parametrize("index", range(8))
def test_each_variant_lacks_just_its_entity(index):
    drawn = World()[index].render([0, 8, 15])
    for variant, mask in (
        (drawn.object_centric, drawn.hand_masks),
        (drawn.hand_centric, drawn.object_masks),
        (drawn.neither, drawn.hand_masks | drawn.object_masks),
    ):
        changed = (variant != drawn.original).any(axis=-1)
        assert not changed[~mask].any() and changed[mask].mean() > 0.95


@pytest.mark.parametrize("kind", ["hand_boxes", "object_boxes"])
def test_either_cue_tells_opposite_verbs_apart_by_order(kind):
    for clip in World(count=32):
        first, last = getattr(clip.render([0, 15]), kind)
        left, top, right, _ = last - first
        signs = {"lift": -top, "lower": top, "push": -left, "pull": left}
        signs |= {"stretch": right - left, "squeeze": left - right}
        assert clip.verb not in signs or signs[clip.verb] > 5


def test_the_world_on_disk_is_the_world_in_memory(tmp_path):
    world, sampling = World(count=3), Sampling(size=48, resize="bicubic")
    on_disk = open_training_set(write_world(world, tmp_path))
    assert on_disk.synthetic and len(read_manifest(tmp_path / "hand_centric.csv")) == 3
    assert testbeds.kind(tmp_path) == "synthetic"
    write_video(tmp_path / "empty.mp4", world[2].render().neither, fps=8, crf=0)
    empty = read_manifest(tmp_path / "neither.csv")[2].read_frames(count=16)
    assert empty.equal(read_frames(tmp_path / "empty.mp4", count=16))
    for index in range(3):
        pairs = zip(
            on_disk.load(index, sampling), WorldSet(world).load(index, sampling), strict=True
        )
        assert all(np.allclose(ours, theirs) for ours, theirs in pairs)


@pytest.mark.parametrize(("split", "share"), [("train", 0.75 + 0.25 / 8), ("test", 1 / 8)])
def test_shortcuts_hold_in_training_and_break_in_testing(split, share):
    world = World(count=2048, split=split, shortcuts=0.75)
    own = [(NOUNS.index(c.noun), c.table) == np.array(VERBS.index(c.verb)) for c in world]
    assert np.mean(own, axis=0) == pytest.approx([share, share], abs=0.03)
    dark, light = (replace(world[0], table=table).render([0]).original for table in (0, 7))
    assert np.median(light.astype(int) - dark) == 44
