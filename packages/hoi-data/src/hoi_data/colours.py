"""The colours of hands and objects in every picture: a pair that colour-blind readers can tell."""

HAND = (0, 158, 255)
OBJECT = (255, 176, 0)
COLOURS = {"hand": HAND, "object": OBJECT}
"""Red, green and blue, from 0 to 255."""
LEGEND = "hands in blue, objects in orange"
