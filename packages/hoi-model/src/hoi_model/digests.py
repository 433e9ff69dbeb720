"""Telling one set of weights from another."""

import hashlib
import json
from collections.abc import Mapping

import torch
from torch import Tensor


def digest(state: Mapping[str, Tensor]) -> str:
    """SHA-256 of names and values, so that it is the same whatever file they came from."""
    sha = hashlib.sha256()
    for name in sorted(state):
        sha.update(name.encode())
        sha.update(state[name].detach().cpu().flatten().view(torch.uint8).numpy().data)
    return sha.hexdigest()


def identity(settings: object, state: Mapping[str, Tensor]) -> str:
    """SHA-256 of weights, with the settings that they are run by, given as plain values."""
    text = json.dumps(settings, sort_keys=True) + digest(state)
    return hashlib.sha256(text.encode()).hexdigest()
