"""Random weights at full size, in the containers that LaViLa and Helping Hands release."""

import argparse
import json
from pathlib import Path, PosixPath

import numpy as np
import torch

MANIFESTS = Path(__file__).parent / "golden/model"


def random_state(name):
    """Every tensor is a view of one small buffer, which keeps the file small and quick to make."""
    shapes = json.loads((MANIFESTS / f"manifest_{name}.json").read_text())
    sizes = {key: int(np.prod(shape)) for key, shape in shapes.items()}
    generator = torch.Generator().manual_seed(0)
    pool = 0.02 * torch.randn(max(sizes.values()) + len(sizes), generator=generator)
    state = {
        key: pool[start : start + sizes[key]].view(shape)
        for start, (key, shape) in enumerate(shapes.items())
    }
    gains = [key for key in state if key.endswith(".weight") and state[key].ndim == 1]
    return state | {key: 1 + state[key] for key in gains}


def save_lavila(state, path):
    arguments = argparse.Namespace(model="CLIP_OPENAI_TIMESFORMER", job_dir=PosixPath("jobs"))
    record = {"epoch": 3, "state_dict": state, "args": arguments, "best_acc1": np.float64(57.1)}
    torch.save(record, path)
    return path


def save_helping_hands(state, path):
    torch.save({"epoch": 1, "state_dict": state, "best_acc": 63.0, "iteration": 9}, path)
    return path
