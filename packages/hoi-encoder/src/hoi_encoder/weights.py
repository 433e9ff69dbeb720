"""Opening weight files safely, and filling modules from them strictly."""

import argparse
import os
import pickle
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)
State = dict[str, Tensor]

_numpy_scalar = np.float64(0).__reduce__()[0]
# What LaViLa's training script pickles beside the weights: its arguments and its best score.
ALLOWED_IN_PICKLES: list[Any] = [
    argparse.Namespace,
    (PurePosixPath, "pathlib.PosixPath"),
    (PurePosixPath, "pathlib._local.PosixPath"),
    _numpy_scalar,
    (_numpy_scalar, "numpy.core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float64DType,
    np.dtypes.Float32DType,
]


class WeightsError(ValueError):
    """A weight file is damaged, or is not the one that was asked for."""


def read_weights(path: str | os.PathLike[str]) -> State:
    """The tensors of a safetensors or `torch.save` file, without DDP's `module.` prefix."""
    path = Path(path)
    try:
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except WeightsError:
        raise
    except FileNotFoundError:
        raise WeightsError(f"{path}: no such file. Check the path.") from None
    except (SafetensorError, RuntimeError, ValueError, OSError, EOFError, LookupError):
        raise WeightsError(f"{path}: is damaged, or holds no weights. Download it again.") from None
    state = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(state, dict) or not all(isinstance(v, Tensor) for v in state.values()):
        raise WeightsError(f"{path}: holds no state dict. Give a model's checkpoint.")
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def _unpickle(path: Path) -> Any:
    with torch.serialization.safe_globals(ALLOWED_IN_PICKLES):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            names = ", ".join(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    raise WeightsError(
        f"{path}: holds pickled objects that are not safe to load ({names}). "
        "If you trust it, save its state_dict alone and give that."
    )


def rename(state: Mapping[str, Tensor], rules: Mapping[str, str]) -> State:
    """Apply each regular expression in turn to every key."""
    renamed = {}
    for key, value in state.items():
        for pattern, replacement in rules.items():
            key = re.sub(pattern, replacement, key)
        renamed[key] = value
    return renamed


def split_qkv(state: Mapping[str, Tensor]) -> State:
    """Replace each packed `*.qkv.*` tensor by `q`, `k` and `v`."""
    split = {}
    for key, value in state.items():
        if ".qkv." in key:
            for name, part in zip("qkv", value.chunk(3), strict=True):
                split[key.replace(".qkv.", f".{name}.")] = part.clone()
        else:
            split[key] = value
    return split


def count_layers(state: Mapping[str, Tensor], prefix: str) -> int:
    return 1 + max(
        (int(found[1]) for key in state if (found := re.match(rf"{prefix}\.(\d+)\.", key))),
        default=-1,
    )


def filled(build: Callable[[], M], state: Mapping[str, Tensor]) -> M:
    """Build a module around `state`, in float32 and eval mode, without initialising it first."""
    with torch.device("meta"):
        module = build()
    check_shapes({key: value.shape for key, value in module.state_dict().items()}, state)
    cast = {k: v.float().contiguous() if v.is_floating_point() else v for k, v in state.items()}
    module.load_state_dict(cast, assign=True)
    return module.eval()


def check_shapes(expected: Mapping[str, torch.Size], state: Mapping[str, Tensor]) -> None:
    faults = [f"{key} is missing" for key in expected if key not in state]
    faults += [f"{key} is unknown" for key in state if key not in expected]
    faults += [
        f"{key} is {list(state[key].shape)}, not {list(shape)}"
        for key, shape in expected.items()
        if key in state and state[key].shape != shape
    ]
    if faults:
        raise WeightsError(faults[0] + (f", with {len(faults) - 1} more" if faults[1:] else ""))
