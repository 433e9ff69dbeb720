"""EK-MIR's four metrics on the whole matrix, for a random ranking."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import (
    Figure,
    Setup,
    durations,
    in_new_process,
    interleave,
    process_gigabytes,
    ratios,
)
from hoi_data.datasets import ek100
from hoi_eval import retrieval_metrics
from hoi_eval.retrieval import plain_query_scores
from hoi_eval.suites import ek_mir


def retrieval(setup: Setup) -> Iterator[Figure]:
    """EK-MIR metrics, 9,668 x 3,842"""
    similarity, relevancy = matrices(setup)

    def both_ways(score):
        return lambda: (score(similarity, relevancy), score(similarity.T, relevancy.T))

    times = interleave(
        {
            "NumPy argsort along rows, in float64": both_ways(plain_query_scores),
            "The same, a row at a time": both_ways(row_by_row),
            "Ours": lambda: retrieval_metrics(similarity, relevancy),
        },
        setup,
    )
    yield from durations(times)
    whole, looped, ours = times.values()
    yield Figure("Speed against the first", ratios(whole, ours), "times", ("≥", 5))
    yield Figure("Speed against the second", ratios(looped, ours), "times", ("≥", 5))
    yield Figure("The process's peak", [in_new_process(peak_memory, setup)], "GB", ("<", 2))


def matrices(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    if setup.quick:
        relevancy = rng.integers(3, size=(90, 40)) / 2
    else:
        clips = ek100.read_clips(setup.ek100, "EPIC_100_retrieval_test.csv")
        path = ek100.find_file(setup.ek100, "EPIC_100_retrieval_test_sentence.csv")
        relevancy = ek_mir.relevancy_matrix(clips, ek_mir.read_sentences(path, clips))
    return rng.random(relevancy.shape, np.float32), relevancy


def row_by_row(similarity: np.ndarray, relevancy: np.ndarray) -> list[tuple[float, float]]:
    """Faster than sorting the whole matrix at once, since a row stays in the processor's cache."""
    ranks = np.arange(1, similarity.shape[1] + 1)
    discounts, scores = 1 / np.log2(ranks + 1), []
    for row, relevant in zip(similarity, relevancy, strict=True):
        gains = relevant[np.argsort(-row.astype(np.float64))].astype(np.float64)
        cut = np.count_nonzero(gains)
        ideal = np.sort(gains)[::-1][:cut] @ discounts[:cut]
        precision = (gains.cumsum() / ranks)[gains == 1].mean()
        scores.append((precision, gains[:cut] @ discounts[:cut] / ideal))
    return scores


def peak_memory(setup: Setup) -> float:
    retrieval_metrics(*matrices(setup))
    return process_gigabytes("VmHWM")
