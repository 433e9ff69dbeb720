"""This process's share of a job that `torchrun` or a Slurm array spreads over several."""

import os

from hoi_data.errors import InputError


def this_shard() -> tuple[int, int]:
    """This process's index, and how many there are. Ranks may also run inside array tasks."""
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
    return task * ranks + rank, tasks * ranks


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal():
        raise InputError(f"{variable} is {text!r}. Set it to a whole number, or unset it.")
    return int(text)
