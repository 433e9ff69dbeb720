"""A confusion matrix, cut to a size that can be read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

MAX_CLASSES = 128
OTHER = "(all others)"


@dataclass(frozen=True)
class Confusion:
    counts: Counter[tuple[str, str]]
    """By answer and prediction."""
    totals: Counter[str]
    """By answer."""
    rows: list[str]
    """The commonest answers, in alphabetical order so that texts with one verb form a block."""
    columns: list[str]
    """The rows, and then what was only predicted."""
    ties: int

    @classmethod
    def of(cls, counts: Iterable[tuple[str, str, int]], ties: int) -> "Confusion":
        """From (answer, prediction, count), and the number of ties that those leave out."""
        pairs = Counter({(str(answer), str(chosen)): int(n) for answer, chosen, n in counts})
        totals = Counter(answer for answer, _ in pairs.elements())
        rows = sorted(answer for answer, _ in totals.most_common(MAX_CLASSES))
        listed = set(rows)
        drawn = [(answer, chosen) for answer, chosen in pairs.elements() if answer in listed]
        extra = Counter(chosen for _, chosen in drawn if chosen not in listed)
        columns = rows + sorted(name for name, _ in extra.most_common(MAX_CLASSES - len(rows)))
        named = set(columns)
        cells = Counter((answer, chosen if chosen in named else OTHER) for answer, chosen in drawn)
        return cls(cells, totals, rows, columns + [OTHER] * bool(extra.keys() - named), int(ties))
