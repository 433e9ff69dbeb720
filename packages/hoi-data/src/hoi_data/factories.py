"""The user's own code, named as `module:factory`."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from hoi_data.errors import InputError


def names_factory(source: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", source)) and not Path(source).exists()


def call_factory(source: str) -> Any:
    """What the function or class returns. Its module is installed, or in the current folder."""
    module, name = source.split(":")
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
        raise InputError(f"{source} takes arguments. Name one that needs none.") from None
