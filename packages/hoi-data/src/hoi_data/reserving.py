"""Writing files without replacing any, in a folder that other work may share."""

import os
from contextlib import ExitStack
from pathlib import Path

from hoi_data.errors import InputError


def check_absent(*paths: Path) -> None:
    """To call before the work, so that none is wasted."""
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise _taken(taken[0])


def reserve(*paths: Path) -> None:
    """Create all the files, empty, or none. Of two processes that try, one is refused.

    To call once their content is ready to replace them, so that a failure leaves none empty.
    """
    with ExitStack() as undo:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                raise _taken(path) from None
            undo.callback(path.unlink)
        undo.pop_all()


def _taken(path: Path) -> InputError:
    return InputError(f"{path}: already exists. Give another --out, or add --overwrite.")
