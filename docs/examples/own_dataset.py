"""Train on clips that are in no manifest. These are drawn; yours might come from a database."""

import numpy as np

import hoi_model
from hoi_data import Sampling, TrainingSet
from hoi_train import load_config, train

VERBS = ["lift", "lower"] * 16


class Squares(TrainingSet):
    def __init__(self):
        super().__init__(
            {"text": f"{verb} square", "verb": verb, "noun": "square"} for verb in VERBS
        )

    def load(self, index: int, sampling: Sampling):
        tops = range(40, 0, -5) if VERBS[index] == "lift" else range(5, 45, 5)
        boxes = np.array([[index, top, index + 16, top + 16] for top in tops])
        frames = np.zeros((len(boxes), 64, 64, 3), np.uint8)
        for frame, (left, top, right, bottom) in zip(frames, boxes, strict=True):
            frame[top:bottom, left:right] = 255
        return sampling.sample(frames, objects=boxes)  # It picks frames, and resizes both.


if __name__ == "__main__":
    # On the command line: --data own_dataset:Squares
    train(load_config("tiny", ["train.max_steps=5"]), "runs/squares", data=Squares())
    print("It can rank", hoi_model.load("runs/squares").texts)
