"""How often `find_groups` calls part of a continuum separate, and how far apart two groups must be.

python -m benchmarks.groups
"""

from functools import partial

import numpy as np

from benchmarks.loops import circles, tree, uneven_strip
from uncrumple import find_groups

ALARM_DRAWS = {60: 20, 300: 12, 2000: 3}
POWER_DRAWS = 5
GAPS = (4, 5, 6, 8, 12)


def drawn(law, n_columns, n, rng):
    return getattr(rng, law)(size=(n, n_columns))


CONTINUA = {
    **{
        f"{law} in {width}-D": partial(drawn, law, width)
        for law in ("normal", "uniform", "lognormal")
        for width in (1, 2, 5, 30)
    },
    "long Gaussian": lambda n, rng: rng.normal(size=(n, 20)) * np.r_[15, 3, np.ones(18)],
    "noisy ring": lambda n, rng: circles(n, 1, 20, 0.05, rng)[0],
    "tree": tree,
    "uneven strip": uneven_strip,
}


def two_groups(sizes, n_columns, gap, rng):
    """Round Gaussians of spread 1, whose centres are `gap` apart in the first column."""
    points = rng.normal(size=(sum(sizes), n_columns))
    points[sizes[0] :, 0] += gap
    return points


def second_is_found(sizes, points):
    """Whether a separate group matches the second one, with a Jaccard index above 0.8."""
    truth = np.arange(sizes[0], sum(sizes))
    groups = (group.rows for group in find_groups(points) if group.separate)
    return any(len(np.intersect1d(rows, truth)) > 0.8 * len(np.union1d(rows, truth)) for rows in groups)


def main():
    rng = np.random.default_rng(0)
    for name, make in CONTINUA.items():
        tables = [make(n, rng) for n, count in ALARM_DRAWS.items() for _ in range(count)]
        parted = sum(any(group.separate for group in find_groups(table)) for table in tables)
        print(f"{name}: {parted} of {len(tables)} have a separate group", flush=True)
    for sizes in ((600, 400), (3000, 25)):
        for width in (2, 30):
            draws = ([two_groups(sizes, width, gap, rng) for _ in range(POWER_DRAWS)] for gap in GAPS)
            counts = (str(sum(second_is_found(sizes, points) for points in tables)) for tables in draws)
            print(f"| {sizes[1]} rows beside {sizes[0]:,} | {width} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    main()
