"""Choosing the clips of a testbed, from annotations alone."""

from dehoi_build.selection.base import Selection
from dehoi_build.selection.cue_files import select_clips
from dehoi_build.selection.visor import select_visor

__all__ = ["Selection", "select_clips", "select_visor"]
