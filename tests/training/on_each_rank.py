"""What `torchrun` runs for the test of two ranks."""

import json
import os
import sys

import small
import torch

from hoi_train import train

folder, cases = sys.argv[1], json.loads(sys.argv[2])
torch.save([small.gradients(*case) for case in cases], f"{folder}/{os.environ['RANK']}.pt")
train(small.config("train.max_steps=2"), f"{folder}/run")
train(small.config(), f"{folder}/run", resume=True)
