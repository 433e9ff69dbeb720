"""Intervals for a mean whose samples come in groups, such as the clips of one person."""

from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95
METHOD = "group jackknife"
ROUNDING = 1e-6


@dataclass(frozen=True)
class Samples:
    """Four arrays [n]. The figure is the plain mean, over strata, of their weighted means."""

    values: np.ndarray
    weights: np.ndarray
    strata: np.ndarray
    """Numbered from 0 without gaps, as are the groups."""
    groups: np.ndarray

    def mean(self) -> float:
        totals, sizes = self._sums(self.strata)
        return float(np.mean(totals / sizes))

    def interval(self, limits: tuple[float, float]) -> tuple[float, float] | None:
        """Wilson's interval between `limits`, as wide as the groups differ. None for one group."""
        from scipy.stats import t  # Slow to import, and `retrieval_metrics` needs none.

        if (count := self.groups.max() + 1) < 2:
            return None
        mean, (least, most) = self.mean(), limits
        if np.ptp(self.values) < ROUNDING:
            # Nothing varies. Let the share of other groups that could have gone unseen (the exact
            # binomial bound) lie at either limit.
            unseen = 1 - ((1 - CONFIDENCE) / 2) ** (1 / int(count))
            return mean + unseen * (least - mean), mean + unseen * (most - mean)
        # A few groups may agree by luck. They are never surer than independent samples would be.
        variance = max(self._variance(self.groups), self._variance(np.arange(len(self.values))))
        sizes = np.bincount(self.groups, self.weights)
        freedom = max(sizes.sum() ** 2 / (sizes**2).sum() - 1, 1)
        margin = float(t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(variance))
        return _wilson(mean, margin, limits)

    def _variance(self, groups: np.ndarray) -> float:
        """The jackknife's: from how far the figure moves when each group in turn is left out."""
        totals, sizes = self._sums(self.strata)
        means, width = totals / sizes, len(sizes)
        cells, cell = np.unique(groups * width + self.strata, return_inverse=True)
        group, stratum = np.divmod(cells, width)
        total, size = self._sums(cell)
        stays = np.bincount(cell) < np.bincount(self.strata)[stratum]
        rest = (totals[stratum] - total) / np.where(stays, sizes[stratum] - size, np.inf)
        left = width - np.bincount(group, ~stays)
        without = (means.sum() + np.bincount(group, rest - means[stratum])) / left
        return float((len(without) - 1) * np.mean((without - means.mean()) ** 2))

    def _sums(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(bins, self.values * self.weights), np.bincount(bins, self.weights)


def _wilson(mean: float, margin: float, limits: tuple[float, float]) -> tuple[float, float]:
    """`mean ± margin`, but with a margin that shrinks towards a limit as a proportion's does."""
    least, most = limits
    if not np.isfinite(limits).all() or (room := (mean - least) * (most - mean)) <= 0:
        return mean - margin, mean + margin
    pull = margin**2 / room
    centre = (mean + pull * (least + most) / 2) / (1 + pull)
    half = float(np.hypot(margin, pull * (most - least) / 2)) / (1 + pull)
    return centre - half, centre + half
