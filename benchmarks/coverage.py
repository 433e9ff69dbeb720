"""How often a 95% interval holds the truth, when the clips of a group are alike."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.harness import Figure, Setup
from hoi_eval import Score

# The clips of each of the 14 participants that DEHOI is drawn from.
DEHOI = [17, 63, 104, 106, 111, 115, 208, 287, 327, 347, 350, 354, 371, 387]
DESIGNS = {
    "400 independent clips": ([1] * 400, 0.0),
    "40 groups of 9 copies": ([9] * 40, 1.0),
    "30 groups of 20": ([20] * 30, 0.1),
    "DEHOI's 14 participants": (DEHOI, 0.03),
    "5 groups of 60": ([60] * 5, 0.1),
}
"""The groups' sizes, and the correlation between two clips of a group."""
ACCURACY, GAIN = 0.25, 0.05


def coverage(setup: Setup) -> Iterator[Figure]:
    """The share of 95% intervals that hold the truth, in 4,000 simulated tests"""
    for design, (sizes, likeness) in DESIGNS.items():
        for kind, share in shares_held(sizes, likeness, 3 if setup.quick else 4000).items():
            yield Figure(f"{design}: {kind}", [share], "%")


def draw(sizes: list[int], likeness: float, mean: float, rng: np.random.Generator) -> Score:
    """Each group has its own accuracy, from a beta distribution with this mean."""
    if 0 < likeness < 1:
        rates = rng.beta(*np.array([mean, 1 - mean]) * (1 / likeness - 1), len(sizes))
    else:
        rates = rng.random(len(sizes)) < mean if likeness else np.full(len(sizes), mean)
    groups = np.repeat(range(len(sizes)), sizes)
    hits = rng.random(len(groups)) < rates[groups]
    score = Score.of({str(n): 100 * hit for n, hit in enumerate(hits.tolist())})
    return replace(score, groups={str(n): str(group) for n, group in enumerate(groups.tolist())})


def shares_held(sizes: list[int], likeness: float, trials: int) -> dict[str, float]:
    """In percent: of a score, of a paired difference, and of a score whose groups are ignored."""
    rng, held = np.random.default_rng(0), []
    for _ in range(trials):
        score, better = (draw(sizes, likeness, mean, rng) for mean in (ACCURACY, ACCURACY + GAIN))
        cases = (
            (score, ACCURACY),
            (better.minus(score), GAIN),
            (replace(score, groups={}), ACCURACY),
        )
        held.append([_holds(each, 100 * truth) for each, truth in cases])
    shares = (100 * np.mean(held, axis=0)).tolist()
    return dict(zip(("score", "difference", "ungrouped"), shares, strict=True))


def _holds(score: Score | None, truth: float) -> bool:
    interval = score and score.interval()
    return bool(interval and interval[0] <= truth <= interval[1])
