from itertools import groupby, product

import numpy as np
import pytest

from hoi_data.timelines.decoding import best_path


def worth(path, evidence, switching, least):
    """The plain reference: what one labelling scores."""
    if any(len([*run]) < min(least[label], len(path)) for label, run in groupby(path)):
        return -np.inf
    switches = [label for label, _ in groupby(path)]
    cost = np.broadcast_to(switching, (3, 3))[switches[:-1], switches[1:]].sum()
    return evidence[range(len(path)), path].sum() - cost


@pytest.mark.parametrize("seed", range(24))
def test_no_labelling_beats_the_decoded_one(seed):
    rng = np.random.default_rng(seed)
    evidence, least = rng.normal(size=(rng.integers(1, 7), 3)), rng.integers(1, 4, 3)
    switching = rng.uniform(0, 1.5, (3, 3) if seed % 2 else ())
    every = product(range(3), repeat=len(evidence))
    best = max(worth(path, evidence, switching, least) for path in every)
    found = best_path(evidence, switching, least).tolist()
    assert worth(found, evidence, switching, least) == pytest.approx(best)


def test_without_a_cost_each_step_takes_its_best():
    evidence = np.random.default_rng(0).normal(size=(200, 5))
    assert (best_path(evidence, 0) == evidence.argmax(axis=1)).all()
