"""Clip manifests, video reading and writing, dataset readers and a generated world."""

from hoi_data.clips import Clip
from hoi_data.errors import InputError
from hoi_data.manifest import read_manifest, write_manifest
from hoi_data.video import read_frames, write_video
from hoi_data.world import World, write_world

__all__ = [
    "Clip",
    "InputError",
    "World",
    "read_frames",
    "read_manifest",
    "write_manifest",
    "write_video",
    "write_world",
]
