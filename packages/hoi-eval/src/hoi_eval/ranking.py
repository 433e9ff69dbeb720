"""Retrieval as a suite reports it: a sample for each query, baselines and examples."""

import random
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from hoi_eval.choices import EXAMPLES_OF_A_KIND
from hoi_eval.retrieval import query_scores
from hoi_eval.scores import Example, Score
from hoi_eval.shots import Input


def ranking_scores(
    similarity: np.ndarray, relevancy: np.ndarray, videos: Sequence[str], texts: Sequence[str]
) -> dict[str, Score]:
    """mAP and nDCG each way and averaged, from [videos, texts] matrices and the ids along them."""
    forwards = _one_way(similarity, relevancy, videos)
    backwards = _one_way(similarity.T, relevancy.T, texts)
    scores: dict[str, Score] = {}
    for name, v2t, t2v in zip(("map", "ndcg"), forwards, backwards, strict=True):
        average = Score(
            v2t.samples + t2v.samples,
            chance=fmean(score.chance or 0 for score in (v2t, t2v)),
            best_constant=fmean(score.best_constant or 0 for score in (v2t, t2v)),
        )
        scores |= {f"{name}_v2t": v2t, f"{name}_t2v": t2v, name: average}
    return scores


def ranking_examples(
    similarity: np.ndarray, relevancy: np.ndarray, videos: Sequence[Input], texts: Sequence[Input]
) -> list[Example]:
    """A seeded draw of the videos whose first text is an exact match, and of those whose is not."""
    first, best = similarity.argmax(axis=1), relevancy.argmax(axis=1)
    hits = relevancy[np.arange(len(videos)), first] == 1
    untied = (similarity == similarity.max(axis=1, keepdims=True)).sum(axis=1) == 1
    drawn = []
    for correct in (True, False):
        pool = np.flatnonzero((hits == correct) & untied & (relevancy.max(axis=1) == 1)).tolist()
        for row in random.Random(0).sample(pool, min(len(pool), EXAMPLES_OF_A_KIND)):
            answer = texts[first[row] if correct else best[row]]
            drawn.append(Example("video_to_text", correct, videos[row], answer, texts[first[row]]))
    return drawn


def _one_way(similarity: np.ndarray, relevancy: np.ndarray, ids: Sequence[str]) -> list[Score]:
    def mean_scores(ranking: np.ndarray) -> np.ndarray:
        """mAP and nDCG when every query gets this one [candidates] ranking."""
        return 100 * np.nanmean(
            query_scores(np.broadcast_to(ranking, relevancy.shape), relevancy), 1
        )

    # With everything tied, the expectation is exactly that of a random ranking.
    chance = mean_scores(np.zeros(relevancy.shape[1]))
    constant = np.max([chance, *map(mean_scores, _popular_rankings(relevancy))], axis=0)
    return [
        Score(
            ({name: 100 * v for name, v in zip(ids, values, strict=True) if not np.isnan(v)},),
            float(chance[metric]),
            float(constant[metric]),
        )
        for metric, values in enumerate(query_scores(similarity, relevancy).tolist())
    ]


def _popular_rankings(relevancy: np.ndarray) -> list[np.ndarray]:
    """Good rankings that ignore the query. Finding the very best is a hard search."""
    totals = relevancy.sum(axis=1)
    return [relevancy.sum(axis=0), 1 / np.maximum(totals, 1) @ relevancy]
