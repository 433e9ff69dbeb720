"""The verb and the object of a robot's instruction, found by rule.

Instructions are imperatives, so a verb opens a clause. Taggers often take that first word for a
noun ("Place", "Press"), and a word list gives the same answer on every machine.
"""

import re
from dataclasses import dataclass
from itertools import dropwhile, pairwise, takewhile


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


VERBS = _words("""
    add adjust align arrange assemble attach bend bring bunch carry clean clear click close coil
    collect connect cover crumple cut detach disconnect drag drape draw drop dump empty erase fill
    flatten flick flip fold gather get give grab grasp group hang hit hold hook insert invert knock
    lay lean leave let lift lock loop lower make mix move open organise organize pack peel pick
    pile place plug point position pour press pull push put raise rearrange release remove replace
    reposition return roll rotate rub scoop scrape scrub separate set shake shift shut slide sort
    spell spill spin spray spread sprinkle squeeze stack stand stick stir straighten stretch swap
    sweep swing switch swivel take tap tear throw tidy tie tilt tip toss touch transfer turn twist
    uncoil uncover unfold unhang unhook unlock unpack unplug unravel unroll unscrew unstack untie
    unwind unwrap unzip use wash wind wipe wrap write zip
""")
LINKS = _words("and then to , . ;")
"""A verb after one of these is a second action."""
FILLERS = _words(
    "please first now then gently slowly carefully slightly fully partially completely"
)
ARTICLES = _words("the a an some")
PREPOSITIONS = _words("""
    about above across against along apart around at away back backward backwards behind below
    beneath beside between by closer down downward downwards forward forwards from in inside into
    near next off on onto open out outside over shut that through to together toward towards under
    underneath up upright upside upward upwards using which with
""")


@dataclass(frozen=True)
class Action:
    verb: str
    noun: str


def single_action(instruction: str) -> Action | None:
    """The one action that `instruction` asks for; None if it has several, or no verb we know."""
    words = [
        w for w in re.findall(r"[\w'-]+|[,.;]", instruction.lower()) if w not in FILLERS - LINKS
    ]
    verb, *rest = list(dropwhile(LINKS.__contains__, words)) or [""]
    if verb not in VERBS or any(a in LINKS and b in VERBS for a, b in pairwise(rest)):
        return None
    return Action(_with_particle(verb, rest), _object(rest))


def _with_particle(verb: str, rest: list[str]) -> str:
    """Turning on and turning off are different actions. Other particles change little."""
    words = [word for word in rest if word not in LINKS]
    particle = next((word for word in words[:1] + words[-1:] if word in ("on", "off")), None)
    return f"{verb} {particle}" if particle and verb in ("turn", "switch") else verb


def _object(rest: list[str]) -> str:
    """The words from the verb's particle to the next preposition, without articles."""
    phrase = list(dropwhile((PREPOSITIONS | ARTICLES).__contains__, rest))
    ends = PREPOSITIONS | LINKS - {"and"}
    return " ".join(
        w for w in takewhile(lambda word: word not in ends, phrase) if w not in ARTICLES
    )
