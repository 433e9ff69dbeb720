import numpy as np
import torch

from hoi_data.cues import Cue, Cues, read_cues, write_cues


def test_a_detectors_arrays_and_its_name_are_stored(tmp_path):
    frames = (
        Cue(frame=np.int64(0), hands=torch.tensor([[1.0, 2, 30, 40]]), objects=np.zeros((0, 4))),
        Cue(frame=torch.tensor(3), objects=(tuple(np.float32([5, 6, 70, 80])),)),
    )
    cues = Cues(size=np.array([100, 90]), frames=frames, labelled_by="model:owl")
    write_cues(tmp_path / "c.json", cues)
    assert read_cues(tmp_path / "c.json") == Cues(
        size=(100, 90),
        frames=(Cue(frame=0, hands=((1, 2, 30, 40),)), Cue(frame=3, objects=((5, 6, 70, 80),))),
        labelled_by="model:owl",
    )
