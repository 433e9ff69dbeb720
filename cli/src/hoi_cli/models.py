"""The model that `--model` names, on the device that `--device` names."""

import importlib
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hoi_cli import workspace

if TYPE_CHECKING:
    from hoi_model import HOIModel


def source_or_newest_run(source: str | None) -> str:
    from hoi_data import InputError

    if found := source or workspace.newest_run():
        return str(found)
    raise InputError(f"There is no run in {workspace.RUNS}/. Run hoi train, or give --model.")


def load(source: str, hda_decoder: Path | None, device: str) -> "HOIModel":
    import hoi_model
    from hoi_data.devices import choose_device

    place = choose_device(device)
    return hoi_model.load(source, decoder=hda_decoder).to(place)


def load_any(source: str, hda_decoder: Path | None, device: str) -> Any:
    """As `load`, or the user's own model for `module:factory`."""
    import torch

    from hoi_data.devices import choose_device

    if not re.fullmatch(r"\w+(\.\w+)*:\w+", source) or Path(source).exists():
        return load(source, hda_decoder, device)
    model = _call_factory(*source.split(":"))
    return model.to(choose_device(device)) if isinstance(model, torch.nn.Module) else model


def _call_factory(module: str, name: str) -> Any:
    from hoi_data import InputError

    sys.path.insert(0, str(Path.cwd()))  # As `python -m` would, and a script does not.
    try:
        factory = getattr(importlib.import_module(module), name, None)
    except ImportError as error:
        raise InputError(
            f"Cannot import {module} ({error}). Install it, or run hoi in its folder."
        ) from None
    if not callable(factory):
        raise InputError(f"{module} has no function or class {name}. Name one that gives a model.")
    try:
        return factory()
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise  # From inside the user's code, where the traceback helps.
        raise InputError(f"{module}:{name} takes arguments. Name one that needs none.") from None
