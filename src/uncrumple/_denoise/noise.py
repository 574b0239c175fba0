"""The noise level, the dimension and the size of patches from place to place, pooled from the probes' readings.

A reading is noise plus whatever detail the sampling does not resolve, so it can only be too high. A region's typical
reading is believed where the readings behave as noise does. Elsewhere the noise is the least that was read nearby.
"""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._denoise import significance
from uncrumple._denoise.probes import POINTS_PER_AXIS, ROUNDING, SMALLEST, Probes
from uncrumple._neighbors.index import ExactIndex

_NEAR_PROBES = 12  # those that describe one place
_REGION_PROBES = 24  # at least; a region also holds the two amounts below
_REGION_POINTS = 1000  # enough for the test of hollowness to see two faces that are two standard deviations apart
_REGION_PATCHES = 4  # so that a reading is repeated on other points
_FLOOR_PROBES = 256
_FLOOR_QUANTILE = 0.01
_LOW_QUANTILE = 0.1
MAJORITY = 0.5  # of a region's probes find a sheet. In round clouds and clusters, under a tenth do
_MINORITY = 0.25

_DOUBTED_SHARE = (0.15, 0.45)  # of a region's probes: its readings are believed below the first, and not above the last

# Shares of the floor's variance that are taken for noise: where readings vary, and again where they are hollow. They
# were set on PartNet's objects, and are checked on other thin shapes in the benchmarks.
_UNSURE_SHARE = 0.55
_HOLLOW_SHARE = 0.4
_UNGUIDED_SIZE = 64  # of patches, where the caller gives the noise and no probe finds a sheet
_NARROWINGS = 2  # halvings of the first flat size that are still wider than the noise


@dataclass(frozen=True, eq=False)
class NoiseField:
    """What holds near each of m `places` (m, W)."""

    places: np.ndarray
    variance: np.ndarray  # of the noise in each direction; 0 where there is no evidence of any
    dim: np.ndarray
    smallest: np.ndarray  # points in a patch
    largest: np.ndarray
    n_free: int  # directions in which noise can move a point

    @classmethod
    def estimate(cls, probes: Probes, n_points: int, *, is_confirmed: bool = False) -> "NoiseField | None":
        """None where no probe finds an even sheet. If the noise `is_confirmed`, only hollowness counts."""
        usable = probes.is_even
        if not usable.any():
            return None
        per_probe = n_points / len(usable)
        region_points = max(_REGION_POINTS, _REGION_PATCHES * np.median(probes.first_size[usable]))
        count = max(_REGION_PROBES, int(region_points / per_probe))
        ranked = _nearest_first(probes.places, usable, max(count, _FLOOR_PROBES))
        region = ranked[:, :count]
        near = ranked[:, :_NEAR_PROBES]

        n_residuals = np.minimum(probes.n_residuals[region].sum(1), min(region_points, n_points))
        growth = np.median(np.nan_to_num(probes.growth, nan=significance.STEADY_GROWTH[1])[region], axis=1)
        typical = np.median(probes.variance[region], axis=1)
        hollow = significance.hollow_evidence(np.median(probes.hollowness[region], axis=1), n_residuals)
        skewed = significance.skew_evidence(probes.skewness[region], probes.n_residuals[region])
        mixed = significance.level_evidence(typical, np.quantile(probes.ceiling[region], _LOW_QUANTILE, axis=1), growth)
        doubt = hollow if is_confirmed else np.max([hollow, skewed, mixed], axis=0)

        def across_region(evidence: np.ndarray) -> np.ndarray:
            return np.interp(evidence[region].mean(1), _DOUBTED_SHARE, [0, 1])

        level = np.minimum(typical, significance.ONE_LEVEL * np.median(probes.variance[near], axis=1))
        floor = np.quantile(probes.ceiling[ranked[:, :_FLOOR_PROBES]], _FLOOR_QUANTILE, axis=1)
        floor *= _UNSURE_SHARE * _HOLLOW_SHARE ** across_region(hollow)
        variance = level * (floor / level) ** across_region(doubt)
        # When a neighbourhood doubles, noise keeps its variance, and a sheet's cubic terms gain 2^(6 / dim).
        is_steady = growth < 2 ** (3 / np.maximum(np.median(probes.dim[region], axis=1), 2))
        is_noisy = _on_sheet(probes.places, usable, count) & is_steady & (variance > ROUNDING)
        return cls._sized(probes, near, variance * is_noisy)

    @classmethod
    def known(cls, probes: Probes, variance: float) -> "NoiseField | None":
        """Noise of one `variance`, wherever the probes find a sheet."""
        if not probes.is_flat.any():
            return None
        near = _nearest_first(probes.places, probes.is_flat, _NEAR_PROBES)
        return cls._sized(probes, near, variance * _on_sheet(probes.places, probes.is_flat, _REGION_PROBES))

    @classmethod
    def vouched(cls, probes: Probes, variance: float, dim: int) -> "NoiseField":
        """Noise of one `variance` everywhere. Where the probes find no sheet, there is one of `dim` dimensions."""
        size = max(_UNGUIDED_SIZE, SMALLEST << int(POINTS_PER_AXIS * dim // SMALLEST).bit_length())
        everywhere = np.full(len(probes.places), variance)
        found = cls.known(probes, variance) or cls._sized(probes, np.zeros((len(everywhere), 1), int), 0 * everywhere)
        is_found = found.variance > 0
        return cls(
            probes.places,
            everywhere,
            np.where(is_found, found.dim, dim),
            np.where(is_found, found.smallest, size),
            np.where(is_found, found.largest, size),
            probes.n_free,
        )

    @property
    def typical(self) -> float:
        """The median standard deviation, where there is noise."""
        return float(np.sqrt(np.median(self.variance[self.variance > 0])))

    @classmethod
    def _sized(cls, probes: Probes, near: np.ndarray, variance: np.ndarray) -> "NoiseField":
        dim = np.quantile(probes.dim[near], 0.5, axis=1, method="higher")
        first = np.quantile(probes.first_size[near], 0.5, axis=1, method="lower")
        largest = np.quantile(probes.last_size[near], 1 - _MINORITY, axis=1, method="lower")
        smallest = np.maximum(first >> _NARROWINGS, np.where(POINTS_PER_AXIS * (dim + 1) > SMALLEST, 2, 1) * SMALLEST)
        return cls(probes.places, variance, dim, smallest, np.maximum(largest, smallest), probes.n_free)


def _on_sheet(places: np.ndarray, is_sheet: np.ndarray, count: int) -> np.ndarray:
    """(m,) whether most of the `count` probes round each place, and some of the nearest, found a sheet."""
    votes = is_sheet[_nearest_first(places, np.ones(len(places), bool), count)]
    return (votes.mean(1) >= MAJORITY) & (votes[:, :_NEAR_PROBES].mean(1) > _MINORITY)


def _nearest_first(places: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """(m, at most `count`) indices of the nearest places `among` (m,) those marked."""
    rows = np.flatnonzero(among)
    found = rows[ExactIndex(places[rows]).nearest(places, min(count, len(rows)))]
    return np.take_along_axis(found, np.argsort(squares(places[found] - places[:, None]), axis=1), 1)
