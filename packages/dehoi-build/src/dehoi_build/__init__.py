"""Cue-isolated video: clip selection, SAM 2 tracking and inpainting."""

from dehoi_build.building import build
from dehoi_build.request import build_testbed
from dehoi_build.selection import Selection, select_clips, select_visor
from dehoi_build.settings import Settings

__all__ = ["Selection", "Settings", "build", "build_testbed", "select_clips", "select_visor"]
