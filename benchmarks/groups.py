"""How often `find_groups` cuts a continuum, how far apart two groups must be, and how it does beside Leiden.

python -m benchmarks.groups [--real FOLDER] [--raw FOLDER]
"""

import time
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks.loops import circles, tree, uneven_strip
from uncrumple import diagnose, find_groups
from uncrumple._structure.groups import at_level, group_labels, whole_tree

ALARM_DRAWS = {60: 20, 300: 12, 2000: 3, 20_000: 1}
POWER_DRAWS = 5
GAPS = (4, 5, 6, 8, 12)
SEEDS = range(3)
FLIPPED = 0.05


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


def second_is_found(sizes, points, *, is_separate=True):
    """Whether a group of the tree, or a separate one, matches the second with a Jaccard index above 0.8."""
    truth = np.arange(sizes[0], sum(sizes))
    groups = (group.rows for group in whole_tree(find_groups(points)) if group.separate or not is_separate)
    return any(len(np.intersect1d(rows, truth)) > 0.8 * len(np.union1d(rows, truth)) for rows in groups)


def simulations(rng):
    for name, make in CONTINUA.items():
        found = [find_groups(make(n, rng)) for n, count in ALARM_DRAWS.items() for _ in range(count)]
        parted = sum(any(group.separate for group in whole_tree(groups)) for groups in found)
        cut, has_parts = sum(len(groups) > 1 for groups in found), sum(len(whole_tree(groups)) > 1 for groups in found)
        print(f"{name}: of {len(found)}, {cut} are cut, {has_parts} at any level, and {parted} parted", flush=True)
    for sizes in ((600, 400), (3000, 25)):
        for width in (2, 30):
            cells = []
            for gap in GAPS:
                tables = [two_groups(sizes, width, gap, rng) for _ in range(POWER_DRAWS)]
                counts = (sum(second_is_found(sizes, X, is_separate=flag) for X in tables) for flag in (False, True))
                cells.append("{} ({})".format(*counts))
            print(f"| {sizes[1]} rows beside {sizes[0]:,} | {width} | {' | '.join(cells)} |", flush=True)


def leiden(X, seed):
    """As scanpy's tutorial runs it, with its recipe for counts."""
    import scanpy as sc
    from pynndescent import PyNNDescentTransformer

    class Search(PyNNDescentTransformer):
        def fit_transform(self, X, y=None):  # scanpy takes none of SciPy's sparse arrays
            return sparse.csr_matrix(super().fit_transform(X))

    cells = sc.AnnData(X.astype(np.float32))
    if sparse.issparse(X):
        sc.pp.normalize_total(cells)
        sc.pp.log1p(cells)
        sc.pp.highly_variable_genes(cells, n_top_genes=2000)
    if X.shape[1] > 50:
        sc.pp.pca(cells)
    sc.pp.neighbors(cells, transformer=Search(n_neighbors=15, random_state=seed) if len(cells) > 8192 else None)
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2, random_state=seed)
    return cells.obs["leiden"].cat.codes.to_numpy()


def reach(labels, members):
    """The mean, over the labels, of the F1 score of the set of rows that matches each best."""
    sizes = np.bincount(labels)
    scores = [2 * np.bincount(labels[rows], minlength=len(sizes)) / (sizes + len(rows)) for rows in members]
    return np.max(scores, axis=0).mean()


def beside_leiden(X, labels, seed):
    start = time.perf_counter()
    groups = find_groups(X, random_state=seed)
    middle = time.perf_counter()
    theirs = leiden(X, seed)
    speed = (time.perf_counter() - middle) / (middle - start)
    levels = (group_labels(level, len(labels)) for level in (groups, at_level(groups, 1)))
    return (
        *(adjusted_rand_score(labels, found) for found in (*levels, theirs)),
        reach(labels, [group.rows for group in whole_tree(groups)]),
        reach(labels, [np.flatnonzero(theirs == at) for at in np.unique(theirs)]),
        speed,
    )


def wrong_labels(X, labels, rng):
    """Of the labels that were changed at random, the share that is found, and their share of all that are suspected."""
    is_flipped = rng.random(len(labels)) < FLIPPED
    given = (labels + is_flipped * rng.integers(1, labels.max() + 1, len(labels))) % (labels.max() + 1)
    suspects = diagnose(X, rng.normal(size=(len(labels), 2)), labels=given).suspect_rows
    return is_flipped[suspects].sum() / is_flipped.sum(), is_flipped[suspects].sum() / max(len(suspects), 1)


@click.command()
@click.option("--real", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--raw", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(real, raw):
    from benchmarks import maps, wide

    rng = np.random.default_rng(0)
    simulations(rng)
    sets = [entry for entry in maps.data_sets(real) if entry[0] not in maps.UNLABELLED] if real else []
    for name, X, given in sets + [(name, *wide.load(raw, name)) for name in wide.SETS if raw]:
        labels = np.unique(given, return_inverse=True)[1]
        runs = np.array([beside_leiden(X, labels, seed) for seed in SEEDS])
        scores = " | ".join(f"{score:.2f}" for score in runs[:, :-1].mean(axis=0))
        print(f"| {name} | {scores} | {np.median(runs[:, -1]):.1f} |", flush=True)
        print(
            "Wrong labels: {:.0%} are found, and {:.0%} of the suspects are wrong".format(*wrong_labels(X, labels, rng))
        )


if __name__ == "__main__":
    main()
