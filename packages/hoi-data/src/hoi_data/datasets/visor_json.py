"""The frames of a VISOR file, one at a time. Dense files are too large to parse whole."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from hoi_data.errors import InputError

BLOCK_CHARACTERS = 2**20
MAX_FRAME_CHARACTERS = 2**25
LIST_START = re.compile(r'"video_annotations"\s*:\s*\[')
SEPARATOR = re.compile(r"[\s,]*")


def annotated_frames(path: Path) -> Iterator[Any]:
    """The items of `video_annotations` in a JSON file, or in the one JSON file of a zip."""
    try:
        with _open(path) as binary, io.TextIOWrapper(binary, encoding="utf-8-sig") as file:
            yield from _items(file)
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Download it again.") from None
    except (ValueError, RecursionError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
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


def _items(file: IO[str]) -> Iterator[Any]:
    text, decoder = file.read(BLOCK_CHARACTERS), json.JSONDecoder()
    start = LIST_START.search(text)
    if not start:
        raise ValueError("it does not begin with video_annotations")
    position = start.end()
    while True:
        if gap := SEPARATOR.match(text, position):
            position = gap.end()
        if text.startswith("]", position):
            return
        try:
            item, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError:
            more = file.read(BLOCK_CHARACTERS)
            if not more or len(text) - position > MAX_FRAME_CHARACTERS:
                raise
            text, position = text[position:] + more, 0
        else:
            yield item
