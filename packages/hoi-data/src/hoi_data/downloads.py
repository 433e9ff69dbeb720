"""A cache of downloaded weights."""

import hashlib
import os
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from hoi_data.errors import InputError
from hoi_data.files import atomic
from hoi_data.progress import progress_bar


def cache_folder() -> Path:
    """`$HOI_CACHE`, or `~/.cache/hoi`."""
    return Path(os.environ.get("HOI_CACHE") or Path.home() / ".cache" / "hoi")


def download(url: str, *, md5: str = "") -> Path:
    """The cached copy of `url`, fetched on first use. `md5` is its digest, or the start of it."""
    path = cache_folder() / url.rsplit("/", 1)[-1]
    if path.exists():
        return path
    with atomic(path) as partial:
        try:
            digest = _fetch(url, partial, path.name)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"Could not download {url} ({error}).\n"
                f"Fetch it elsewhere, then put it in {path.parent} or give its path."
            ) from None
        if not digest.startswith(md5):
            raise InputError(f"{url}: has md5 {digest}, not the published {md5}. Try again.")
    return path


def _fetch(url: str, target: Path, label: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with urlopen(url, timeout=60) as response, target.open("wb") as file, progress_bar() as bar:
        size = int(response.headers.get("Content-Length", 0))
        task = bar.add_task(label, total=size or None)
        while chunk := response.read(2**20):
            file.write(chunk)
            digest.update(chunk)
            bar.advance(task, len(chunk))
        if file.tell() < size:
            raise OSError(f"the connection closed after {file.tell()} of {size} bytes")
    return digest.hexdigest()
