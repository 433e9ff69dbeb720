"""DROID as LeRobot stores it: a file an episode in version 2, many in each file in version 3."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hoi_data.clips import Clip
from hoi_data.datasets.droid import Episode
from hoi_data.errors import InputError
from hoi_data.files import read_json
from hoi_data.progress import track
from hoi_data.tables import read_rows

Record = dict[str, Any]

# "_left" is the lens of a stereo camera, not the side of the robot.
CAMERAS = {
    name: f"observation.images.{name}_left" for name in ("exterior_1", "exterior_2", "wrist")
}
POSES = ("camera_extrinsics.exterior_1_left", "camera_extrinsics.exterior_2_left")
SUCCESS = "is_episode_successful"


def is_droid(root: Path) -> bool:
    """Whether the LeRobot dataset at `root` has any of DROID's cameras."""
    info = read_json(root / "meta/info.json")
    features = info.get("features") if isinstance(info, dict) else None
    return isinstance(features, dict) and any(key in features for key in CAMERAS.values())


def read_lerobot(root: Path) -> list[Episode]:
    """The episodes of the dataset whose `meta` folder is in `root`."""
    info = read_json(root / "meta/info.json")
    version = str(info.get("codebase_version"))
    if not version.startswith(("v2", "v3")):
        raise InputError(f"{root}: is LeRobot {version}. Convert it to v2 or v3.")
    try:
        dataset = _Version2(root, info) if version.startswith("v2") else _Version3(root, info)
        return list(
            map(dataset.episode, track(list(dataset.records()), "Reading DROID's episodes"))
        )
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{root / 'meta'}: has no {error}. Download it again.") from None
    except (TypeError, ValueError, LookupError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{root / 'meta'}: is malformed ({error}). Download it again.") from None


class _Layout(ABC):
    def __init__(self, root: Path, info: Record) -> None:
        self.root, self.info = root, info
        self._first_frames = lru_cache(maxsize=1)(_first_frames)

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """One for each episode, with its `episode_index` and `tasks`."""

    @abstractmethod
    def table(self, record: Record) -> Path:
        """The table that has a row for each of the episode's frames."""

    @abstractmethod
    def clip(self, record: Record, key: str) -> Clip: ...

    def path(self, template: str, **fields: object) -> Path:
        return self.root / self.info[template].format(**fields)

    def episode(self, record: Record) -> Episode:
        index = record["episode_index"]
        frame = self._first_frames(self.table(record)).get(index, {})
        sides = _sides(frame)
        views = {
            sides.get(camera, camera): self.clip(record, key)
            for camera, key in CAMERAS.items()
            if key in self.info["features"]
        }
        instruction = next((" ".join(t.split()) for t in record["tasks"] or [] if t.strip()), "")
        return Episode(str(index), instruction, not np.all(frame.get(SUCCESS, True)), views)


class _Version2(_Layout):
    def records(self) -> Iterator[Record]:
        for row in read_rows(self.root / "meta/episodes.jsonl", ["episode_index", "tasks"]):
            yield {"episode_index": row.integer("episode_index"), "tasks": row.items("tasks")}

    def table(self, record: Record) -> Path:
        return self.path("data_path", **self._numbers(record))

    def clip(self, record: Record, key: str) -> Clip:
        video = self.path("video_path", video_key=key, **self._numbers(record))
        return Clip(id=str(record["episode_index"]), video=video)

    def _numbers(self, record: Record) -> Record:
        index = record["episode_index"]
        return {"episode_index": index, "episode_chunk": index // self.info["chunks_size"]}


class _Version3(_Layout):
    def records(self) -> Iterator[Record]:
        files = sorted((self.root / "meta/episodes").glob("*/*.parquet"))
        if not files:
            raise InputError(f"{self.root / 'meta/episodes'}: holds no tables. Download it again.")
        for file in files:
            yield from _read_table(file, lambda name: not name.startswith("stats/")).to_pylist()

    def table(self, record: Record) -> Path:
        return self.path("data_path", **_file_numbers(record, "data"))

    def clip(self, record: Record, key: str) -> Clip:
        prefix = f"videos/{key}"
        return Clip(
            id=str(record["episode_index"]),
            video=self.path("video_path", video_key=key, **_file_numbers(record, prefix)),
            start=float(record[f"{prefix}/from_timestamp"]),
            # The end is the next episode's first frame, which rounding must not let in.
            end=record[f"{prefix}/to_timestamp"] - 0.5 / self.info["fps"],
        )


def _file_numbers(record: Record, prefix: str) -> Record:
    return {name: record[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}


def _first_frames(path: Path) -> dict[int, Record]:
    """Each episode's first row in a table of frames. Empty if the table was not downloaded."""
    if not path.exists():
        return {}
    table = _read_table(path, lambda name: name in ("episode_index", SUCCESS, *POSES))
    episodes, rows = np.unique(table["episode_index"].to_numpy(), return_index=True)
    return dict(zip(episodes.tolist(), table.take(rows).to_pylist(), strict=True))


def _sides(frame: Record) -> dict[str, str]:
    """The side of each exterior camera, if known. As in the raw layout, left has the larger y."""
    first, second = (frame.get(column) for column in POSES)
    if not (first and second and abs(first[1] - second[1]) > 0):
        return {}
    sides = ("left", "right") if first[1] > second[1] else ("right", "left")
    return dict(zip(("exterior_1", "exterior_2"), sides, strict=True))


def _read_table(path: Path, wanted: Callable[[str], bool]) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read(list(filter(wanted, file.schema_arrow.names)))
    except (pa.ArrowException, OSError):
        raise InputError(f"{path}: is not a readable Parquet table. Download it again.") from None
