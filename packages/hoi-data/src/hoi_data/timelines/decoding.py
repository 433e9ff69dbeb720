"""The best sequence of labels for a whole recording, by the Viterbi algorithm."""

import numpy as np


def best_path(
    evidence: np.ndarray, switching: float | np.ndarray, least: int | np.ndarray = 1
) -> np.ndarray:
    """The [N] labels with the most `evidence` [N, K] in all, less the cost of each switch.

    Args:
        switching: One cost of 0 or more, or [K, K] of them, from a row's label to a column's.
        least: The fewest steps that a label may last: one number, or [K]. At most N counts.
    """
    steps, count = evidence.shape
    labels, least = np.arange(count), np.broadcast_to(least, count).clip(1, steps)
    # Rings over the last few steps: the evidence so far, and the best score on entering a label
    # less that evidence.
    depth = int(least.max())
    total, entries = np.zeros(count), np.full((depth, count), -np.inf)
    entries[0] = 0
    best = np.full(count, -np.inf)
    entered = np.zeros((steps, count), bool)
    sources = np.zeros((steps, count if np.ndim(switching) else 1), np.int32)
    for step in range(steps):
        total += evidence[step]
        best += evidence[step]
        fresh = entries[(step + 1 - least) % depth, labels] + total
        entered[step] = fresh > best
        best = np.maximum(best, fresh)
        leaving = best[:, None] - switching
        sources[step] = leaving.argmax(axis=0)
        entries[(step + 1) % depth] = leaving.max(axis=0) - total

    path, step, label = np.empty(steps, np.int64), steps - 1, int(best.argmax())
    while step >= 0:
        switched = entered[step, label]
        length = least[label] if switched else 1
        path[step + 1 - length : step + 1] = label
        step -= length
        if switched and step >= 0:
            label = sources[step, label % sources.shape[1]]
    return path
