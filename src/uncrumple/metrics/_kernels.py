"""The inner loops of the scores. `squared` is a block of squared distances, (some rows, all rows)."""

import numpy as np

from uncrumple._jit import kernel

_BUCKETS = 2048


@kernel
def fill_squared_distances(some: np.ndarray, columns: np.ndarray, squared: np.ndarray) -> None:
    for i in range(len(some)):
        row = squared[i]
        for j in range(len(row)):
            row[j] = 0
        for axis in range(len(columns)):
            own = some[i, axis]
            others = columns[axis]
            for j in range(len(row)):
                row[j] += (own - others[j]) * (own - others[j])


@kernel
def sum_gaussians(squared: np.ndarray, rate: float, totals: np.ndarray) -> None:
    """Sum exp(-rate * squared) along rows, to about 1e-9. A series and squaring vectorise; libm's exp does not."""
    for i in range(len(squared)):
        row = squared[i]
        total = 0.0
        for j in range(len(row)):
            x = rate * row[j]
            x = (x if x < 40 else 40.0) * (-1 / 64)
            y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
            total += y**64
        totals[i] = total


@kernel
def sum_squared_errors(first: np.ndarray, second: np.ndarray, totals: np.ndarray) -> None:
    for i in range(len(first)):
        a = first[i]
        b = second[i]
        total = 0.0
        for j in range(len(a)):
            error = np.sqrt(abs(a[j])) - np.sqrt(abs(b[j]))
            total += error * error
        totals[i] = total


@kernel
def fill_nearest(squared: np.ndarray, rows: np.ndarray, bounds: np.ndarray, nearest: np.ndarray) -> None:
    """The columns of each row's least values, least first and without its own. Enough are within `bounds`."""
    k = nearest.shape[1]
    for i in range(len(squared)):
        row = squared[i]
        found = nearest[i]
        bound = bounds[i]
        count = 0
        for j in range(len(row)):
            if row[j] <= bound and j != rows[i] and (count < k or row[j] < row[found[k - 1]]):
                count += count < k
                place = count - 1
                while place > 0 and row[found[place - 1]] > row[j]:
                    found[place] = found[place - 1]
                    place -= 1
                found[place] = j


@kernel
def count_between(squared: np.ndarray, limits: np.ndarray, counts: np.ndarray) -> None:
    """Count each value under the first of its row's rising `limits` that exceeds it."""
    passed = np.empty(_BUCKETS + 1, np.int64)  # how many limits lie in lower buckets: where a search may start
    for i in range(len(squared)):
        row = squared[i]
        limit = limits[i]
        count = counts[i]
        top = limit[-1]
        place = 0
        if top <= 1e-300:
            continue
        scale = _BUCKETS / top
        for bucket in range(_BUCKETS + 1):
            while limit[place] * scale < bucket - 1:
                place += 1
            passed[bucket] = place
        for j in range(len(row)):
            if row[j] < top:
                place = passed[int(row[j] * scale) if row[j] > 0 else 0]
                while limit[place] <= row[j]:
                    place += 1
                count[place] += 1


@kernel
def fill_distances_to(points: np.ndarray, targets: np.ndarray, chosen: np.ndarray, distances: np.ndarray) -> None:
    """The distance from each of `points` to each of its `chosen` rows of `targets`."""
    for i in range(len(points)):
        for j in range(chosen.shape[1]):
            a = points[i]
            b = targets[chosen[i, j]]
            total = 0.0
            for axis in range(len(a)):
                total += (a[axis] - b[axis]) * (a[axis] - b[axis])
            distances[i, j] = np.sqrt(total)
