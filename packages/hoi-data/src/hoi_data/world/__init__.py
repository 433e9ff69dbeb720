"""A generated world of hands acting on objects, where the truth behind every cue is known."""

from hoi_data.world.actions import VERBS
from hoi_data.world.export import write_world
from hoi_data.world.scene import Rendering, World, WorldClip
from hoi_data.world.shapes import NOUNS

__all__ = ["NOUNS", "VERBS", "Rendering", "World", "WorldClip", "write_world"]
