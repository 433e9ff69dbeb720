"""What `torchrun` runs for the test of two ranks."""

import json
import os
import sys
from pathlib import Path

import small
import torch

from hoi_model import build
from hoi_train import Callback, train

sys.path.insert(0, str(Path(__file__).parents[1]))  # For the configs that name training.own.

folder, cases = sys.argv[1], json.loads(sys.argv[2])
torch.save([small.gradients(*case) for case in cases], f"{folder}/{os.environ['RANK']}.pt")
train(small.config("train.max_steps=2"), f"{folder}/run")
train(small.config(), f"{folder}/run", resume=True)


class SecondRankStops(Callback):
    every_rank = True

    def on_step(self, training):
        if training.rank == 1:
            training.stop()


torch.manual_seed(int(os.environ["RANK"]))
model = build(small.config().model)
step = train(small.config(), f"{folder}/given", model=model, callbacks=[SecondRankStops()]).step
torch.save({"step": step, **model.state_dict()}, f"{folder}/given-{os.environ['RANK']}.pt")
