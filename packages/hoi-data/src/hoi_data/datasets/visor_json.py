"""The frames of a VISOR file, one at a time. Dense files are too large to parse whole."""

import codecs
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import ijson

from hoi_data.errors import InputError

KEY = "video_annotations"
HEAD_BYTES = 2**20


def annotated_frames(path: Path) -> Iterator[Any]:
    """The items of `video_annotations` in a JSON file, or in the one JSON file of a zip."""
    try:
        with _open(path) as file:
            head = file.read(HEAD_BYTES)
            if f'"{KEY}"'.encode() not in head:  # ijson would find no frames, and not say so.
                raise ValueError(f"it does not begin with {KEY} in UTF-8")
            file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
            yield from ijson.items(file, f"{KEY}.item", use_float=True)
    except (
        ijson.JSONError,
        ValueError,
        OSError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = str(error).partition("\n")[0][:80]
        raise InputError(f"{path}: is truncated or damaged ({cause}). Download it again.") from None


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix != ".zip":
        with path.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if PurePosixPath(name).match("[!.]*.json")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} JSON files, not one")
        with archive.open(names[0]) as member:
            yield member
