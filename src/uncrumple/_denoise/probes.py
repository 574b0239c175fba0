"""Reading the noise and the dimension at a few places, by growing a neighbourhood round each until it is flat."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.rows import sample_rows
from uncrumple._denoise import significance
from uncrumple._denoise.sheets import Neighborhoods, Sheets, two_groups
from uncrumple._denoise.straightness import bend_variances
from uncrumple._neighbors.index import ExactIndex

MAX_DIM = 6  # a quadratic of more dimensions has too many terms for a neighbourhood
SMALLEST = 16  # points in a neighbourhood: ten more than a curved surface has terms
POINTS_PER_AXIS = 4  # with fewer, a neighbourhood's axes are set by chance
FEWEST_ROWS = 2 * SMALLEST
ROUNDING = 1e-14  # variance, in a cloud of radius 1, that is the rounding of 32-bit floats
_FITTED_POINTS = 128  # of a larger neighbourhood, evenly chosen
_SEARCHED_POINTS = 512  # larger neighbourhoods are found in a thinned cloud
_LARGEST_SHARE = 2 / 3  # of the data, in a neighbourhood: enough to see a very noisy ring bend
SAME_NOISE = 1.5  # growth of the residual variance that chance, and the noise's tails coming into view, can explain
_PERFECT_RATIO = 400  # of variances. Two faces that are so far apart are told apart at every size
_ACROSS_COSINE = 0.7  # 45 degrees
_DOUBLINGS = 3  # past the first size that is flat and not perfect; a patch gains nothing from more
_LOCAL_SHARE = 1 / 8  # a neighbourhood with more of the data shows the shape of the whole
_BENT_DIM = 2  # there, a bend marks a curve or a surface. With more dimensions, it is any cloud's skew
_BENT = 3.0  # a bent piece's variance about its plane, over its variance about the sheet. A straight one's is 1
_FEW_COLUMNS = 4  # up to here probes are cheap
_PROBES = 256
_WIDE_PROBES = 48
_MOST_PROBES = 2048
_ROWS_PER_PROBE = 256  # in a large scan

# Evidence, as a log ratio, at which smoothness is 0 and 1. Round clouds, clusters and images fall under the first;
# a typical probe on a sheet passes the flatness test, or nearly.
_ROUGH_EVIDENCE = -0.4
_SMOOTH_EVIDENCE = 0.0

_RESULT = np.dtype(
    [(name, float) for name in ("flatness", "unevenness", "variance", "widest", "freedom", "hollowness", "skewness")]
)


@dataclass(frozen=True, eq=False)
class Probes:
    """For each of m places, the sheet of fewest dimensions in the smallest neighbourhood that is flat."""

    n_free: int
    places: np.ndarray  # (m, W); fields are (m,) unless stated
    evidence: np.ndarray  # the best flatness at any size, less a penalty for residuals that are not noise
    is_flat: np.ndarray  # where it is not, the fields below mean nothing
    is_even: np.ndarray  # flat, with residuals that are alike in every direction
    dim: np.ndarray
    variance: np.ndarray  # of the residuals, in each direction
    normals: np.ndarray  # (m, W) the neighbourhood's last axis, which is the normal if `dim` is W - 1
    ceiling: np.ndarray  # its upper confidence limit
    growth: np.ndarray  # of the variance when the neighbourhood is doubled; NaN where that takes in the whole shape
    hollowness: np.ndarray
    skewness: np.ndarray
    n_residuals: np.ndarray  # behind those two
    first_size: np.ndarray  # of the smallest flat neighbourhood
    last_size: np.ndarray  # of the largest with the same variance

    @classmethod
    def read(
        cls,
        points: np.ndarray,
        dims: np.ndarray,
        n_free: int,
        rng: np.random.Generator,
        *,
        is_vouched: bool,
        count: int = 0,
    ) -> "Probes":
        """Probe at least FEWEST_ROWS distinct `points` (n, W) for sheets of each of the rising `dims`.

        Noise can move a point in `n_free` directions, which is more than those. A straight piece is no sheet,
        unless the manifold `is_vouched` for by the user.
        """
        n, width = points.shape
        usual = np.clip(n // _ROWS_PER_PROBE, _PROBES, _MOST_PROBES) if width <= _FEW_COLUMNS else _WIDE_PROBES
        places = points[sample_rows(n, count or usual, rng)]
        results, normals = _test_growing(points, places, dims, n_free, rng)
        if dims[-1] == width - 1:
            results[_is_artifact(results, normals)] = np.nan
        if len(dims) > 1 and dims[-1] == width - 1:
            results[_is_ribbon(results), -1] = np.nan

        if not is_vouched and (results["flatness"] > _ROUGH_EVIDENCE).any():
            is_straight = bend_variances(points, places, dims)[:, None] < _BENT * results["widest"] + ROUNDING
            results["flatness"][is_straight] = np.nan

        each = np.arange(len(places))
        flat = results["flatness"] > 0
        first = flat.any(2).argmax(1)
        # With one normal direction, residuals are even by default. That must not rescue a ribbon, such as a lidar's
        # scan line, whose width is its noise.
        is_proven = (results["unevenness"] <= 0) & (n_free - dims > 1)
        column = (flat * (1 + is_proven))[each, first].argmax(1)
        ladder = results[each, :, column]
        growth = ladder["variance"][each, first + 1] / ladder["variance"][each, first]
        # The first flat size was picked for its small residuals, so the next is the fairer reading.
        read_at = first + (growth <= SAME_NOISE)
        reading = ladder[each, read_at]
        is_same = ladder["variance"] <= SAME_NOISE * reading["variance"][:, None]
        last = np.clip((np.arange(ladder.shape[1]) * is_same).max(1), first, first + _DOUBLINGS)
        # The residuals' shape needs many points, but larger neighbourhoods give no more and add misfit.
        shape = ladder[each, np.minimum(last, np.maximum(read_at, (_FITTED_POINTS // SMALLEST).bit_length() - 1))]
        # Residuals that are not shown to be even noise count in all their directions, and not only in the widest.
        is_noise = flat & is_proven & (results["freedom"] > n_free - dims)
        evidence = results["flatness"] - np.where(is_noise, 0, np.log(n_free - dims))
        return cls(
            n_free,
            places,
            evidence=np.nan_to_num(evidence, nan=-np.inf).max((1, 2)),
            is_flat=flat[each, first, column],
            is_even=flat[each, first, column] & (reading["unevenness"] <= 0),
            dim=dims[column],
            variance=reading["variance"],
            normals=normals[each, first],
            ceiling=significance.variance_ceiling(reading["variance"], reading["freedom"] * (n_free - dims[column])),
            growth=np.where(SMALLEST << first > _LOCAL_SHARE * n, np.nan, growth),
            hollowness=shape["hollowness"],
            skewness=shape["skewness"],
            n_residuals=shape["freedom"],
            first_size=SMALLEST << first,
            last_size=SMALLEST << last,
        )

    @property
    def scatter(self) -> float:
        """How far the readings differ beyond chance, as a log ratio of high ones to low ones' upper limits."""
        if not self.is_even.any():
            return np.inf
        return float(
            np.log(np.quantile(self.variance[self.is_even], 0.75) / np.quantile(self.ceiling[self.is_even], 0.1))
        )

    @property
    def smoothness(self) -> float:
        """From 0 to 1: how well the typical place is described by a sheet."""
        return float(np.interp(np.median(self.evidence), [_ROUGH_EVIDENCE, _SMOOTH_EVIDENCE], [0, 1]))


def _test_growing(
    points: np.ndarray, places: np.ndarray, dims: np.ndarray, n_free: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Results (m, sizes + 1, dims), NaN where nothing was fitted, and last axes, for neighbourhoods that double."""
    n, width = points.shape
    n_sizes = int(_LARGEST_SHARE * n / SMALLEST).bit_length()
    results = np.full((len(places), n_sizes + 1, len(dims)), np.nan, _RESULT)
    normals = np.zeros((len(places), n_sizes, width))
    centres = places.copy()
    growing = np.arange(len(places))
    index = ExactIndex(points)
    for step in range(n_sizes):
        size = SMALLEST << step
        k = min(size, _FITTED_POINTS)
        if size > _SEARCHED_POINTS:
            index = ExactIndex(index.points[sample_rows(len(index.points), len(index.points) // 2, rng)])
        found = index.nearest(centres[growing], min(size, _SEARCHED_POINTS))
        members = index.points[found[:, :: found.shape[1] // k]]
        near = Neighborhoods.of(members, places[growing], dims[-1], n_free)
        # Following the mean leads a ball onto the sheet, where it cuts off less noise, and away from a cloud's rim.
        centres[growing] = near.means
        normals[growing, step] = near.axes[:, -1]
        is_clusters = two_groups(np.ones((len(growing), 1, k)), near.coordinates[:, 0])[
            0
        ] > significance.two_group_bound(k)
        if size > _LOCAL_SHARE * n:
            everyone = index.points[found]
            is_clusters |= significance.has_valley(everyone, np.einsum("akw,aw->ak", everyone, near.axes[:, 0]))
        for column, dim in enumerate(dims[POINTS_PER_AXIS * (dims + 1) <= k]):
            sheets = Sheets.fit(near, dim, tested=False)
            is_whole = (size > _LOCAL_SHARE * n) & ((sheets.straightness > significance.LEVEL) | (dim > _BENT_DIM))
            flatness = significance.flatness(sheets.narrowest, sheets.widest, k, sheets.freedom, is_whole=is_whole)
            result = results[:, step, column]
            result["flatness"][growing] = np.where(is_clusters, np.nan, flatness)
            result["unevenness"][growing] = significance.unevenness(
                sheets.widest, sheets.variance, sheets.freedom, n_free - dim
            )
            result["variance"][growing] = sheets.variance
            result["widest"][growing] = sheets.widest
            result["skewness"][growing] = sheets.skewness
            result["freedom"][growing] = sheets.freedom
            result["hollowness"][growing] = significance.hollowness(
                sheets.mean_length, sheets.freedom, min(near.axes.shape[1], n_free) - dim
            )
        earlier = np.fmax.reduce(results["flatness"][growing, : max(step + 1 - _DOUBLINGS, 0)], axis=2)
        growing = growing[~((earlier > 0) & (earlier < np.log(_PERFECT_RATIO))).any(1)]
        if not len(growing):
            break
    return results, normals


def _is_artifact(results: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """(m, sizes + 1) where a sheet with one normal is next to perfect, but made by the scanner.

    Its points share a rounded range, or lie in the plane of one sweep. Two larger neighbourhoods then agree on a far
    noisier sheet: straight away in the first case, and across the perfect one in the second.
    """
    variance = results["variance"][:, :, -1]
    is_steady = abs(np.log(variance[:, 1:] / variance[:, :-1])) < np.log(SAME_NOISE)
    is_steady &= results["flatness"][:, 1:, -1] > 0
    steps = np.arange(normals.shape[1])
    later = steps - steps[:, None]
    is_across = abs(normals @ normals.swapaxes(1, 2)) < _ACROSS_COSINE
    is_noisier = is_steady[:, None] & (variance[:, None, :-1] > _PERFECT_RATIO * variance[:, :-1, None])
    return np.pad((is_noisier & (later > 0) & ((later < _DOUBLINGS) | is_across)).any(2), ((0, 0), (0, 1)))


def _is_ribbon(results: np.ndarray) -> np.ndarray:
    """(m, sizes + 1) up to the size at which a next to perfect sheet shows itself as a lone scan line, noisy in it."""
    narrower = results[:, :, -2]
    is_line = (narrower["flatness"] > 0) & (narrower["variance"] > _PERFECT_RATIO * results["variance"][:, :, -1])
    return np.logical_or.accumulate(is_line[:, ::-1], axis=1)[:, ::-1]


def rough_dim(points: np.ndarray, rng: np.random.Generator) -> int:
    """For data with no sheets: how many axes hold nine tenths of a small neighbourhood's variance."""
    places = points[sample_rows(len(points), _WIDE_PROBES, rng)]
    members = points[ExactIndex(points).nearest(places, min(FEWEST_ROWS, len(points)))]
    variances = np.median(np.linalg.svd(members - members.mean(1, keepdims=True), compute_uv=False) ** 2, axis=0)
    return int(np.searchsorted(np.cumsum(variances), 0.9 * variances.sum())) + 1
