"""How often `compare` reports a chance difference, and how well it finds a real one.

python -m benchmarks.conditions [--draws N] [--real FOLDER] [--raw FOLDER]
"""

import time
from functools import partial
from pathlib import Path

import click
import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from uncrumple import compare

KINDS, WIDTH = 8, 20
ALL = 10.0  # a log ratio that leaves one condition no rows
REAL_DRAWS = 10


def cohort(rng, change=None, *, donors=(6, 6), size=400, mix=0.25, drift=0.0, uneven=0.0, paired=False):
    """Rows, conditions, donors, and each row's true log ratio, which `change` gives.

    Donors differ by `mix` in the logarithms of their kinds' shares, by `drift` in each column, and by `uneven` in the
    logarithms of their sizes. Paired ones differ by twice that mix, and each from itself by half of it. The kinds are
    round, but for the last, which is long.
    """
    sides = np.repeat([0, 1], donors)
    who = np.arange(len(sides)) % donors[0] if paired else np.arange(len(sides))
    own, visit = mix * rng.normal(size=(2, len(sides), KINDS))
    logs, offsets = 2 * own[who] + visit / 2 if paired else own, drift * rng.normal(size=(len(sides), WIDTH))[who]
    sizes, parts = 20 + ((size - 20) * rng.lognormal(0, uneven, len(sides))).astype(int), []
    for side, shares, offset, count in zip(sides, logs, offsets, sizes, strict=True):
        kinds, noise = rng.integers(KINDS, size=20 * count), rng.normal(size=(20 * count, WIDTH))
        truth = change(kinds, noise) if change else np.zeros(len(kinds))
        weights = np.exp(shares[kinds] + truth * side - ALL * (truth == ALL))
        chosen = np.argsort(rng.exponential(size=len(kinds)) / weights)[:count]
        noise[kinds == KINDS - 1, -1] *= 6
        parts.append(((5 * np.eye(WIDTH)[kinds] + noise + offset)[chosen], truth[chosen]))
    points, truth = map(np.concatenate, zip(*parts, strict=True))
    return points, sides.repeat(sizes), who.repeat(sizes), truth


def tripled(kinds, noise):
    return np.log(3) * (kinds == 0)


def tripled_and_gone(kinds, noise):
    return tripled(kinds, noise) - ALL * (kinds == 1)


def new_part(kinds, noise):
    """A fifth of a round kind, which lies four standard deviations to one side."""
    is_new = (kinds == 0) & (noise[:, -3] > 0.84)
    noise[is_new, -2] += 4
    return ALL * is_new


def one_end(kinds, noise):
    """A third of the long kind is tripled."""
    return np.log(3) * ((kinds == KINDS - 1) & (noise[:, -1] > 0.4))


def shifted(kinds, noise):
    """By one standard deviation, in one column of one kind."""
    return (kinds == 0) * (noise[:, -2] - 1 / 2)


CHANGES = tripled, tripled_and_gone, new_part, one_end, shifted
UNEVEN_MIX = np.geomspace(0.1, 1, KINDS)[[3, 0, 1, 2, 4, 5, 7, 6]]
DESIGNS = {
    "Rows alone": {"mix": 0},
    "Rows alone, 11 to 1": {"mix": 0, "donors": (11, 1)},
    "3 and 3 donors": {"donors": (3, 3)},
    "6 and 6 donors": {},
    "20 and 20 donors of 100 rows": {"donors": (20, 20), "size": 100},
    "3 and 9 donors of very uneven sizes": {"donors": (3, 9), "uneven": 1.0},
    "6 and 6 donors that differ by 50%": {"mix": 0.5},
    "6 and 6 donors that differ by 10% to 100%, by kind": {"mix": UNEVEN_MIX},
    "6 and 6 donors, each with a batch effect": {"drift": 0.5},
    "3 and 3 donors of 2,000 rows, each with a batch effect": {"donors": (3, 3), "size": 2000, "drift": 0.5},
    "150 and 150 users of 20 rows, each with its own habits": {"donors": (150, 150), "size": 20, "mix": 2.0},
    "4 pairs": {"donors": (4, 4), "paired": True},
}


def ours(X, sides, samples, n_jobs=1):
    """Each region's rows, and its sign."""
    return [
        (region.rows, 2 * region.more_in - 1) for region in compare(X, sides, sample=samples, n_jobs=n_jobs).regions
    ]


def by_clusters(X, sides, seed):
    """The stock recipe: Leiden's clusters, Fisher's test of each, and Benjamini and Hochberg at the same rate."""
    from benchmarks.groups import leiden

    clusters, totals = leiden(X, seed), np.bincount(sides)
    counts = [np.bincount(sides[clusters == at], minlength=2) for at in range(clusters.max() + 1)]
    q_values = stats.false_discovery_control([stats.fisher_exact([own, totals - own]).pvalue for own in counts])
    signs = [np.sign(np.diff(own / totals)[0]) for own in counts]
    return [(np.flatnonzero(clusters == at), signs[at]) for at in np.flatnonzero(q_values <= 0.1)]


def scored(regions, truth):
    """Whether anything was found, the share of the regions that are false, and the F1 score of the changed rows.

    A row is to be found if its ratio is 1.5 or more, and is no mistake if its sign is right. A region is false if under
    a tenth of its rows are right.
    """
    is_right, false = np.zeros(len(truth), bool), []
    for rows, sign in regions:
        is_right[rows] = truth[rows] * sign > 0
        false.append(is_right[rows].mean() < 0.1)
    is_wanted = np.abs(truth) >= np.log(1.5)
    precision = is_right.sum() / max(sum(len(rows) for rows, _ in regions), 1)
    recall = is_right[is_wanted].sum() / max(is_wanted.sum(), 1)
    return bool(regions), np.mean(false or [0]), 2 * precision * recall / (precision + recall or 1)


def generated(design, change, seed):
    points, sides, donors, truth = cohort(np.random.default_rng(seed), change, **design)
    return scored(ours(points, sides, donors if np.any(design.get("mix", 1)) else None), truth)


def real(X, labels, seed):
    """With one label in ten absent from the first condition: the scores of ours and of the recipe, and our speed."""
    rng = np.random.default_rng(seed)
    sides, count = rng.integers(2, size=len(labels)), labels.max() + 1
    is_new = np.isin(labels, rng.permutation(count)[: max(count // 10, 1)])
    alarms = bool(ours(X, sides, None, -1))
    # Every label as a sample, in a condition drawn by lot. No two samples could be less alike.
    apart = bool(ours(X, rng.permutation(count)[labels] % 2, labels, -1)) if count >= 6 else np.nan
    kept = (sides == 1) | ~is_new
    X, sides, truth, scores, times = X[kept], sides[kept], ALL * is_new[kept], [], []
    for find in (partial(ours, X, sides, None, -1), partial(by_clusters, X, sides, seed)):
        start = time.perf_counter()
        scores.append(scored(find(), truth)[1:])
        times.append(time.perf_counter() - start)
    return alarms, apart, *np.transpose(scores).ravel(), times[1] / times[0]


@click.command()
@click.option("--draws", default=200, help="Cohorts with no change. Each change gets a fifth as many.")
@click.option("--real", "real_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--raw", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(draws, real_folder, raw):
    from benchmarks import maps, wide

    def runs(design, change, count):
        return np.array(Parallel(-1)(delayed(generated)(design, change, 1000 + seed) for seed in range(count)))

    for name, design in DESIGNS.items() if draws else ():
        alarms = runs(design, None, draws)[:, 0].mean()
        changed = np.array([runs(design, change, draws // 5) for change in CHANGES])
        scores = " | ".join(f"{score:.2f}" for score in changed[:, :, 2].mean(axis=1))
        print(f"| {name} | {alarms:.1%} | {changed[:, :, 1].mean():.0%} | {scores} |", flush=True)
    sets = [entry for entry in maps.data_sets(real_folder) if entry[0] not in maps.UNLABELLED] if real_folder else []
    for name, X, given in sets + [(name, *wide.load(raw, name)) for name in wide.SETS if raw]:
        found = np.array([real(X, np.unique(given, return_inverse=True)[1], seed) for seed in range(REAL_DRAWS)])
        cells = [*found[:, :2].sum(axis=0), *found[:, 2:-1].mean(axis=0), np.median(found[:, -1])]
        print("| {} | {:.0f} | {:.0f} | {:.0%} | {:.0%} | {:.2f} | {:.2f} | {:.1f} |".format(name, *cells), flush=True)


if __name__ == "__main__":
    main()
