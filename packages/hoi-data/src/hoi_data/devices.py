"""What `--device` means, for training, building and evaluating alike."""

import os

import torch

from hoi_data.errors import InputError


def choose_device(name: str) -> torch.device:
    """The device for `cpu`, `cuda`, `cuda:N` or `auto`. A machine's ranks take its GPUs in turn."""
    gpus = torch.cuda.device_count()
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    if gpus and name in ("auto", "cuda"):
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK") or 0) % gpus)
    if name in [f"cuda:{index}" for index in range(gpus)]:
        return torch.device(name)
    raise InputError(f"There is no device {name!r}: this machine has {gpus} GPUs. Try auto or cpu.")
