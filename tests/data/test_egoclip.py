import datetime
import pickle
import shutil

import numpy as np
import pytest
import torch

from egoclip_tree import BOXES, CLIPS, LAYOUTS, UID, best_hand, write_annotations, write_tree
from hoi_data import InputError
from hoi_data.datasets.egoclip_boxes import read_boxes
from hoi_data.datasets.taxonomy import read_taxonomy
from hoi_data.training import Sampling, check, open_training_set, prepare
from numbered import numbers


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return {name: write_tree(tmp_path_factory.mktemp("egoclip"), name) for name in LAYOUTS}


def assert_frames_and_boxes(data, sampling):
    assert len(data) == len(CLIPS)
    for index, (_, _, frames) in enumerate(CLIPS):
        sample = data.load(index, sampling)
        assert numbers(sample.frames) == frames
        hands = torch.tensor([[best_hand(frame), [0, 0, 0.5, 0.5]] for frame in frames])
        # The first clip has no detections, and the third frame of the others has none of its own.
        known = [0, 1, 3] if index < 4 else [0, 1]
        torch.testing.assert_close(sample.hand_boxes[known], hands[known] * (index > 0))
        assert not sample.object_boxes.any()
        assert index == 4 or not sample.hand_boxes[2].any()


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_frames_and_boxes_in_every_layout(trees, layout, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    assert_frames_and_boxes(open_training_set(trees[layout]), Sampling(size=64, decoder=decoder))


def test_prepared_egoclip_is_the_same(trees, tmp_path):
    prepare(open_training_set(trees["avion"]), tmp_path, Sampling(size=64))
    assert_frames_and_boxes(open_training_set(tmp_path), Sampling(size=64))


def test_labels_and_malformed_lines(trees):
    data = open_training_set(trees["lavila"])
    assert data.labels(4) == ('#C C does a 5" thing 4', [4], [4, 581])
    assert (data.verbs[4], len(data.verbs), len(data.nouns)) == ("verb 4", 118, 582)
    counts = check(data).counts
    assert (counts["malformed_lines"], counts["bad_clips"], counts["clips_with_boxes"]) == (3, 0, 4)


def test_hard_negatives_share_video_and_window(trees):
    data, rng = open_training_set(trees["lavila"]), np.random.default_rng(0)
    drawn = [{data.hard_negative(index, rng) for _ in range(40)} for index in range(5)]
    assert drawn == [{1, 2}, {0, 2}, {0, 1}, {4}, {3}]


def test_a_missing_chunk_is_no_other_chunk(trees, tmp_path):
    root = shutil.copytree(trees["avion"], tmp_path / "tree")
    next(root.rglob("300.mp4")).unlink()
    [problem] = check(open_training_set(root)).problems.values()
    assert "299.000 s" in problem.clip and "no chunk holds second 300" in problem.message


def test_what_is_missing_is_named_with_its_source(tmp_path):
    with pytest.raises(InputError, match=r"egoclip.csv \(https.*noun_taxonomy.*narrator_640.zip"):
        open_training_set(tmp_path)
    write_annotations(tmp_path)
    with pytest.raises(InputError, match=r"none of the Ego4D videos.*ego4d-data.org"):
        open_training_set(tmp_path)


def test_box_pickles_load_through_an_allow_list(tmp_path):
    write_annotations(tmp_path)
    (tmp_path / BOXES / UID / "0.handobj.pkl").write_bytes(pickle.dumps(datetime.date.min))
    with pytest.raises(InputError, match=r"datetime.date is not safe"):
        read_boxes(tmp_path / BOXES, UID, 14.5, 15.5)


def test_real_taxonomies(sample_data):
    verbs, nouns = (
        read_taxonomy(sample_data / f"ego4d/narration_{kind}_taxonomy.egoexolearn.csv")
        for kind in ("verb", "noun")
    )
    assert (verbs[93], nouns[236], nouns[364]) == ("take", "hand", "person")
    assert len(set(nouns[:582])) == 582 and len(set(verbs[:118])) == 118
    assert read_taxonomy(sample_data / "ek100/EPIC_100_noun_classes.csv")[18] == "chopping board"


def test_a_note_in_a_taxonomy_is_no_class(tmp_path):
    (tmp_path / "verbs.csv").write_text("label,group\ncut,['cut']\nAdded later\nmix,['mix']\n")
    with pytest.raises(InputError, match="line 3: has no group"):
        read_taxonomy(tmp_path / "verbs.csv")
