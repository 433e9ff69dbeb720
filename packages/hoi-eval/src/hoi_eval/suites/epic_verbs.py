"""The verb classes of EPIC-KITCHENS-100 (Damen et al., 2022), which are DROID's wrong answers."""

_KEYS = """
    take put wash open close insert turn-on cut turn-off pour mix move remove throw dry shake scoop
    adjust squeeze peel empty press flip turn check scrape fill apply fold scrub break pull pat lift
    hold eat wrap filter look unroll sort hang sprinkle rip spray cook add roll search crush stretch
    knead divide set feel rub soak brush sharpen drop drink slide water gather attach turn-down coat
    transition wear measure increase unscrew wait lower form smell use grate screw let-go finish
    stab serve uncover unwrap choose lock flatten switch carry season unlock prepare bake mark bend
    unfreeze
"""
# The taxonomy's class for each verb of `instructions` that it lists, but not as a key.
_MEMBERS = """
    take:draw,get,grab,pick put:lay,leave,place,position,replace,reposition,return,tip
    wash:clean,wipe open:unzip close:shut insert:pack turn-on:switch-on cut:make,stick
    turn-off:switch-off mix:stir move:flick,swap,transfer remove:clear,unplug throw:toss
    squeeze:crumple press:push turn:rotate,spin apply:spread pat:hit,tap lift:raise,tilt
    wrap:cover,tie unroll:unfold sort:align,arrange,coil,pile,rearrange,stack,straighten,tidy
    hang:drape rip:tear divide:detach,separate feel:touch brush:sweep drop:spill gather:collect
    attach:assemble,connect,plug screw:twist let-go:let unwrap:unpack,unravel carry:bring
"""

CLASSES = tuple(key.replace("-", " ") for key in _KEYS.split())
"""In the order of their ids."""
_CLASS_OF = {key: key for key in CLASSES} | {
    verb.replace("-", " "): key.replace("-", " ")
    for key, verbs in (entry.split(":") for entry in _MEMBERS.split())
    for verb in verbs.split(",")
}


def class_of(verb: str) -> str | None:
    """One of `CLASSES`, or None for a verb that the taxonomy does not list."""
    return _CLASS_OF.get(verb)
