"""What the detector is asked for. Only the last concept depends on the clip."""

FIXED = {
    "hand": ("a human hand", "a photo of a hand", "a left hand", "a right hand"),
    "arm": ("an arm", "a forearm", "a sleeve"),
    "thing": ("a thing", "an object", "an item"),
    "container": ("a container", "a bottle", "a box"),
    "surface": ("a table", "the floor", "a wall"),
}
NAMES = (*FIXED, "noun")
TEMPLATES = ("a {}", "a photo of a {}", "{}")


def concepts(noun: str) -> list[tuple[str, ...]]:
    """The wordings of each of `NAMES`, plainest first."""
    # EPIC-KITCHENS writes "board:chopping", and Ego4D "chopping_board".
    noun = " ".join(reversed(noun.split(":"))) if " " not in noun else noun
    noun = noun.replace("_", " ").strip().lower() or "thing"
    return [*FIXED.values(), tuple(template.format(noun) for template in TEMPLATES)]
