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
    times = interleave(
        {
            "Row-wise NumPy argsort in float64": lambda: row_wise(similarity, relevancy),
            "Ours": lambda: retrieval_metrics(similarity, relevancy),
        },
        setup,
    )
    yield from durations(times)
    yield Figure("Speed", ratios(*times.values()), "times", ("≥", 5))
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


def row_wise(similarity: np.ndarray, relevancy: np.ndarray) -> list[float]:
    scores = [
        plain_query_scores(similarity, relevancy),
        plain_query_scores(similarity.T, relevancy.T),
    ]
    return [float(np.nanmean(values)) for direction in scores for values in direction]


def peak_memory(setup: Setup) -> float:
    retrieval_metrics(*matrices(setup))
    return process_gigabytes("VmHWM")
