"""The tests that tell noise from structure. docs/benchmarks/denoising.md has their null hypotheses and error rates.

Arguments are arrays with one entry for each neighbourhood. A score is positive where the null is rejected.
"""

import numpy as np
from scipy.special import chdtri, fdtrc, fdtri, gammaln, ndtri

LEVEL = 0.01

# A ball of points that overlaps a cloud's rim is flattened by it: in the middle of a Gaussian cloud of 2 or 3
# dimensions, the ratio of its variances is typically 1.35.
_RIM_RATIO = 1.4
# Seen whole, a Gaussian cloud has the ratios of its own axes. Up to this one it is oblong, not a noisy line.
_OBLONG_RATIO = 6.0
_FULL_LEVEL_SIZE = 128  # the same points hold more small neighbourhoods, so those share out the level
_UNIFORM_GAIN = 0.5 * np.log(2 * np.pi * np.e / 12)  # for each point: what any model can gain on uniform values
_CHANCE_GAIN = 8.0  # two Gaussians gain this on Gaussian values less often than LEVEL
_SKEW_SCORE = 1.1  # the median size of a standard score is 0.67; that of 24 of them passes this at about LEVEL
_SURE_RATIO = 1.5  # of a statistic to its critical value
# When a neighbourhood doubles, noise keeps its variance but for the tails that come into view. Detail grows.
STEADY_GROWTH = (1.15, 1.4)  # surely steady, and surely not
ONE_LEVEL = 1.15  # a region's median reading over its low ones' ceilings, under even noise
_CHANGING_LEVEL = 3.0  # the same, where the standard deviation doubles across the region
_RUNS = 8
_VALLEY_SCORE = 2.5  # the log ratio of steps, times the root of a run's count, passes this at about LEVEL
_ARC_RATIO = 1.8  # the runs at the ends of half a noisy ring bunch up by nearly this much
_EVEN_RATIO = 1.3  # variances this close count as equal: a sheet's bends leak into one direction


def flatness(along: np.ndarray, across: np.ndarray, k: int, freedom: np.ndarray, *, is_whole: np.ndarray) -> np.ndarray:
    """Null: the k points fill a ball, and spread no more `along` a sheet than `across` it. An F-test, as a log ratio.

    Where `is_whole`, the points are a straight piece of much of the data, and the null is an oblong cloud.
    """
    level = LEVEL * min(k / _FULL_LEVEL_SIZE, 1)
    bound = np.where(is_whole, _OBLONG_RATIO, _RIM_RATIO) * fdtri(k - 1, freedom, 1 - level)
    return np.log((along + 1e-300) / (across * bound))


def two_group_bound(k: int) -> float:
    """Null: k values are one group, Gaussian or uniform. Rejected where two Gaussians gain more log-likelihood."""
    return _UNIFORM_GAIN * k + _CHANCE_GAIN


def has_valley(members: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Null: `members` (A, k, W) do not thin out and then gather again `along` (A, k) a sheet, as clusters do.

    They are cut into runs of equal count, and the step between two runs is set against shorter ones on both sides.
    """
    k = members.shape[1]
    own_runs = along.argsort(1).argsort(1) // (k // _RUNS)
    runs = (own_runs[:, None] == np.arange(_RUNS)[:, None]) / (k // _RUNS) @ members
    steps = np.linalg.norm(np.diff(runs, axis=1), axis=2)
    before = np.minimum.accumulate(steps, axis=1)
    after = np.minimum.accumulate(steps[:, ::-1], axis=1)[:, ::-1]
    return (steps > np.maximum(before, after) * max(np.exp(_VALLEY_SCORE / np.sqrt(k / _RUNS)), _ARC_RATIO)).any(1)


def has_edges(values: np.ndarray) -> np.ndarray:
    """Null: a column of centred `values` (k, m) thins out as a bell curve does, or more slowly. A test of kurtosis."""
    return (values**4).mean(0) < (3 + ndtri(LEVEL) * np.sqrt(24 / len(values))) * (values**2).mean(0) ** 2


def lack_of_fit(
    further: np.ndarray, total: np.ndarray, n_further: int, freedom: np.ndarray, n_normals: int
) -> np.ndarray:
    """Null: residuals are unrelated between neighbours, so `n_further` more terms explain only their share.

    `total` is the residuals' sum of squares, on `freedom` degrees in each direction, and `further` is the part that
    those terms take. Returns the F-test's p-value.
    """
    if not n_further:
        return np.ones(len(total))
    left = np.maximum(freedom - n_further, 1)
    ratio = np.maximum(further, 0) / n_further / (np.maximum(total - further, 1e-100) / left)
    return fdtrc(n_further * n_normals, left * n_normals, ratio)


def unevenness(widest: np.ndarray, mean: np.ndarray, freedom: np.ndarray, n_normals: int) -> np.ndarray:
    """Null: residuals have the same variance in every direction, so the `widest` is under the Marchenko-Pastur edge.

    Returns a log ratio.
    """
    if n_normals == 1:
        return np.zeros(len(mean))
    others = np.maximum(n_normals * mean - widest, 1e-12 * widest) / (n_normals - 1)
    chance = (1 + np.sqrt(n_normals / freedom)) / (1 - 1 / np.sqrt(freedom * (n_normals - 1) + 1))
    return np.log(widest / (others * _EVEN_RATIO * chance**2))


def hollowness(mean_length: np.ndarray, freedom: np.ndarray, n_normals: int) -> np.ndarray:
    """Geary's ratio, the residuals' `mean_length` over their RMS length, less its value for Gaussian noise.

    The unit is the standard deviation that one point gives it. Two faces, a slab and a tube all raise it.
    """
    expected = np.sqrt(2 / n_normals) * np.exp(gammaln((n_normals + 1) / 2) - gammaln(n_normals / 2))
    spread = np.sqrt(1 / expected**2 - 1 - 0.5 / n_normals)
    return (mean_length / expected * (1 - 0.25 / (freedom * n_normals)) - 1) / spread


def hollow_evidence(typical: np.ndarray, n_points: np.ndarray) -> np.ndarray:
    """Null: the residuals of `n_points`, with this `typical` hollowness, are Gaussian or have heavier tails.

    Returns 0 where the null stands, rising to 1.
    """
    return _graded(typical * np.sqrt(n_points) / ndtri(1 - LEVEL))


def skew_evidence(skewness: np.ndarray, n_points: np.ndarray) -> np.ndarray:
    """Null: residuals are symmetric, in each of a row of neighbourhoods. Layers and low clutter make them lopsided.

    Returns 0 where the null stands, rising to 1.
    """
    return _graded(np.median(abs(skewness) * np.sqrt(n_points / 6), axis=-1) / _SKEW_SCORE)


def level_evidence(typical: np.ndarray, low: np.ndarray, growth: np.ndarray) -> np.ndarray:
    """Null: a region's readings are of one level, so the `typical` one is no more than the `low` ones' ceilings.

    Readings that show no `growth` with the neighbourhood may also change gradually across the region.
    Returns 0 where the null stands, rising to 1.
    """
    return _graded(typical / low / np.interp(growth, STEADY_GROWTH, [_CHANGING_LEVEL, ONE_LEVEL]))


def variance_ceiling(variance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The upper 95% confidence limit of a `variance` of Gaussian values."""
    return variance * freedom / chdtri(freedom, 0.95)


def _graded(ratio: np.ndarray) -> np.ndarray:
    """A statistic over its critical value, as a weight, so that another draw of the noise cannot flip a result."""
    return np.interp(ratio, [1, _SURE_RATIO], [0, 1])
