"""Reading text and JSON with clear errors, and writing files atomically."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hoi_data.errors import InputError
from hoi_data.limits import MAX_TEXT_FILE_BYTES

StrPath = str | os.PathLike[str]


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_TEXT_FILE_BYTES:
            raise InputError(f"{path}: is over {MAX_TEXT_FILE_BYTES >> 30} GiB. Split it.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text. Save it again as UTF-8.")
    return text


def parse_json(text: str, where: object) -> Any:
    """Parse JSON; `where` starts the message if it is not valid."""
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{where}: is not valid JSON ({error}). Correct it there.") from None
    except RecursionError:
        raise InputError(
            f"{where}: is nested too deeply. Check that it is the right file."
        ) from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def check_format_version(record: Any, supported: int, path: Path) -> None:
    """Refuse a record that we did not write, or that a later release wrote."""
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: has no format_version. Give a file that hoi wrote.")
    if version > supported:
        raise InputError(
            f"{path}: has format version {version}, and this release reads up to {supported}. "
            "Upgrade hoi."
        )


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # In a folder of its own, since writers such as safetensors put scratch files beside it.
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}")
    scratch.mkdir()
    partial = scratch / f".partial{path.suffix}"
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_partials(folder: Path) -> None:
    """Delete what `atomic` left in `folder` when its process was killed."""
    for partial in folder.glob(".partial-*"):
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def relative_path(path: Path, folder: Path) -> str:
    """`path` as a file inside `folder` should spell it."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()


def safe_name(name: str) -> str:
    """A file name for a clip id that stays inside its folder. Plain ids are kept as they are."""
    plain = re.sub(r"[^\w.-]", "_", name).strip(".")[:60]
    if plain and plain == name:
        return name
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
