"""This process's share of a build that `torchrun` or a Slurm array spreads over several."""

import os

import torch

from hoi_data import InputError


def worker_share() -> slice:
    """Which of the clips to build. Ranks may also run inside array tasks."""
    rank, ranks = _number("RANK", 0), _number("WORLD_SIZE", 1)
    if not 0 <= rank < ranks:
        raise InputError(f"RANK is {rank} but WORLD_SIZE is {ranks}. Set both, or neither.")
    first, step = _number("SLURM_ARRAY_TASK_MIN", 0), _number("SLURM_ARRAY_TASK_STEP", 1)
    task, rest = divmod(_number("SLURM_ARRAY_TASK_ID", first) - first, step or 1)
    tasks = _number("SLURM_ARRAY_TASK_COUNT", 1)
    if rest or not 0 <= task < tasks:
        raise InputError(
            f"Slurm array task {os.environ['SLURM_ARRAY_TASK_ID']} has no place among {tasks}. "
            "Submit a range without gaps, such as --array=0-7."
        )
    return slice(task * ranks + rank, None, tasks * ranks)


def worker_device(name: str) -> torch.device:
    """The device for `cpu`, `cuda`, `cuda:N` or `auto`. Local ranks take the GPUs in turn."""
    gpus = torch.cuda.device_count()
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    if gpus and name in ("auto", "cuda"):
        return torch.device("cuda", _number("LOCAL_RANK", 0) % gpus)
    if name in [f"cuda:{index}" for index in range(gpus)]:
        return torch.device(name)
    raise InputError(f"There is no device {name!r}: this machine has {gpus} GPUs. Try auto or cpu.")


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal():
        raise InputError(f"{variable} is {text!r}. Set it to a whole number, or unset it.")
    return int(text)
