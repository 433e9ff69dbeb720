"""EPIC-KITCHENS' multi-instance retrieval metrics, with ties scored by their expectation.

For one query, let r_1, r_2, ... be the relevancies in order of falling similarity, and let K of
them be above 0. These are not the textbook definitions:

    AP   = the mean, over every k with r_k = 1, of (r_1 + ... + r_k) / k
    nDCG = the sum, over k <= K, of r_k / log2(k + 1), divided by that sum in the best order
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from hoi_data import InputError

ROWS_AT_ONCE = 64


def retrieval_metrics(
    similarity: ArrayLike | Tensor, relevancy: ArrayLike | Tensor
) -> dict[str, float]:
    """`map_v2t`, `map_t2v`, `ndcg_v2t` and `ndcg_t2v`, as fractions.

    Both matrices are [videos, texts], and relevancies run from 0 to 1. A query with no relevancy
    of 1 has no AP, and one with none above 0 has no nDCG. Each is left out of that mean.
    """
    similarity, relevancy = _as_array(similarity), _as_array(relevancy)
    _check(similarity, relevancy)
    v2t, t2v = query_scores(similarity, relevancy), query_scores(similarity.T, relevancy.T)
    scores = {"map_v2t": v2t[0], "map_t2v": t2v[0], "ndcg_v2t": v2t[1], "ndcg_t2v": t2v[1]}
    return {name: float(np.nanmean(values)) for name, values in scores.items()}


def query_scores(similarity: np.ndarray, relevancy: np.ndarray) -> np.ndarray:
    """Each row's AP and nDCG, NaN where undefined: [2, queries], from two [queries, candidates].

    Irrelevant candidates add nothing to either sum, so only the relevant ones are ranked, by
    looking them up among the sorted similarities. That spares the argsort of whole rows.
    """
    ranks = np.arange(1, similarity.shape[1] + 1)
    harmonic, discounts = _running_sum(1 / ranks), _running_sum(1 / np.log2(ranks + 1))
    scores = np.full((2, len(similarity)), np.nan)
    for query, (cosines, gains) in enumerate(_rows(similarity, relevancy)):
        relevant = np.flatnonzero(gains > 0)
        if not len(relevant):
            continue
        relevant = relevant[np.argsort(-cosines[relevant])]
        ordered, found, gains = np.sort(-cosines), -cosines[relevant], gains[relevant]
        first, stop = ordered.searchsorted(found), ordered.searchsorted(found, "right")
        scores[0, query] = _average_precision(gains, first, stop, harmonic)
        scores[1, query] = _ndcg(gains, first, stop, discounts)
    return scores


def plain_query_scores(similarity: np.ndarray, relevancy: np.ndarray) -> np.ndarray:
    """The reference for `query_scores`: the definitions as written. Ties fall arbitrarily."""
    similarity, relevancy = similarity.astype(np.float64), relevancy.astype(np.float64)
    ranks = np.arange(1, similarity.shape[1] + 1)
    gains = np.take_along_axis(relevancy, np.argsort(-similarity, axis=1), axis=1)
    best = -np.sort(-relevancy, axis=1)
    discounts = (best > 0) / np.log2(ranks + 1)
    with np.errstate(invalid="ignore"):
        precision = (gains.cumsum(axis=1) / ranks * (gains == 1)).sum(1) / (gains == 1).sum(1)
        return np.stack([precision, (gains * discounts).sum(1) / (best * discounts).sum(1)])


def _average_precision(
    gains: np.ndarray, first: np.ndarray, stop: np.ndarray, harmonic: np.ndarray
) -> float:
    """Each gain lies with equal probability at any rank from `first` + 1 to `stop`."""
    exact = gains == 1
    if not exact.any():
        return np.nan
    total = _running_sum(gains)
    above = total[first.searchsorted(first[exact])]
    level = total[first.searchsorted(stop[exact])] - above - 1
    first, stop = first[exact], stop[exact]
    inverse_rank = (harmonic[stop] - harmonic[first]) / (stop - first)
    # At the j-th place of a tie, j - 1 of the other tied candidates have come before.
    share_before = (1 - (first + 1) * inverse_rank) / np.maximum(stop - first - 1, 1)
    return float(np.mean((above + 1) * inverse_rank + level * share_before))


def _ndcg(gains: np.ndarray, first: np.ndarray, stop: np.ndarray, discounts: np.ndarray) -> float:
    cut = len(gains)
    expected = (discounts[stop.clip(max=cut)] - discounts[first.clip(max=cut)]) / (stop - first)
    return float(gains @ expected / (np.sort(gains)[::-1] @ np.diff(discounts[: cut + 1])))


def _rows(similarity: np.ndarray, relevancy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(similarity), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        yield from zip(*map(np.ascontiguousarray, (similarity[rows], relevancy[rows])), strict=True)


def _running_sum(values: np.ndarray) -> np.ndarray:
    """Element k is the sum of the first k values."""
    return np.concatenate([[0], values.cumsum(dtype=np.float64)])


def _as_array(matrix: ArrayLike | Tensor) -> np.ndarray:
    if isinstance(matrix, Tensor):
        matrix = matrix.detach().cpu()
        matrix = matrix if matrix.element_size() > 2 else matrix.float()  # NumPy has no bfloat16.
    array = np.asarray(matrix)
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _check(similarity: np.ndarray, relevancy: np.ndarray) -> None:
    if similarity.ndim != 2 or similarity.shape != relevancy.shape or not similarity.size:
        raise InputError(
            f"The similarity is {list(similarity.shape)} and the relevancy is "
            f"{list(relevancy.shape)}. Give two matrices of [videos, texts]."
        )
    if np.isnan(similarity.min()):
        raise InputError("The similarity holds NaN. Check the embeddings.")
    if not (relevancy.min() >= 0 and relevancy.max() == 1):
        raise InputError("Relevancies must run from 0 to 1, and some must be 1. Rescale them.")
