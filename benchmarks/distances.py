"""Maps 100,000 made-up fingerprints of 2,048 bits by their Jaccard distance, on one thread.

    OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 python -m benchmarks.distances uncrumple|umap [--rows N] [--dense]

Each method first maps 9,000 rows, untimed, so that its code is compiled. Run one method in a process, as the peak of
memory is that of the whole process, with its imports and its input.
"""

import resource
import time

import click
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

BITS = 2048
WARM_UP_ROWS = 9000
ASKED_ROWS = 500
SIZES = range(10, 101, 10)


def fingerprints(n_rows, seed=0):
    """Sparse fingerprints of about 50 bits, built as a screening library is, and each one's family.

    A family is a scaffold of three ring systems, with three places for side chains. A few families have thousands of
    members and most have a handful. As in a Morgan fingerprint, each fragment sets some common bits and some rare
    ones, and each join between two fragments sets bits of its own.
    """
    rng = np.random.default_rng(seed)

    def drawn(count, shape, offset):
        shares = 1 / (offset + np.arange(count))
        return rng.choice(count, shape, p=shares / shares.sum())

    def fragments(count, n_common, n_rare):
        return np.hstack([drawn(BITS, (count, n_common), 1), rng.integers(BITS, size=(count, n_rare))])

    def joins(first, second, count):
        pairs = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1].ravel()
        return rng.integers(BITS, size=(pairs.max() + 1, count))[pairs]

    n_families = max(n_rows // 20, 1)
    families = drawn(n_families, n_rows, 10)
    rings = drawn(300, (n_families, 3), 3)[families]
    chains = drawn(1000, (n_rows, 3), 2)
    bits = np.hstack(
        [
            fragments(300, 4, 4)[rings].reshape(n_rows, -1),
            fragments(1000, 3, 2)[chains].reshape(n_rows, -1),
            *(joins(rings[:, at], rings[:, at + 1], 4) for at in range(2)),
            *(joins(rings[:, at], chains[:, at], 2) for at in range(3)),
        ]
    )
    starts = bits.shape[1] * np.arange(n_rows + 1)
    rows = sparse.csr_matrix((np.ones(bits.size, bool), bits.ravel(), starts), (n_rows, BITS))
    rows.sum_duplicates()
    return rows, families


def jaccard_to_all(rows, asked):
    rows = rows.astype(np.float32)
    shared = (rows @ rows[asked].T.toarray()).T
    counts = np.diff(rows.indptr).astype(np.float32)
    return 1 - shared / (counts[asked, None] + counts - shared)


def scores(rows, z):
    """Recall over 10 to 100 neighbours among all rows, in which ties count, and Spearman's correlation."""
    recalls, pairs = [], []
    rng = np.random.default_rng(0)
    for asked in rng.choice(len(z), ASKED_ROWS, replace=False).reshape(-1, 50):
        true, drawn = jaccard_to_all(rows, asked), cdist(z[asked], z)
        others = rng.choice(len(z), 1000)
        pairs.append([true[:, others].ravel(), drawn[:, others].ravel()])
        drawn[np.arange(len(asked)), asked] = np.inf
        shown, limits = np.take_along_axis(true, drawn.argsort(1)[:, :100], 1), np.sort(true, 1)
        recalls += [np.mean(shown[:, :k] <= limits[:, [k]]) for k in SIZES]
    return np.mean(recalls), spearmanr(*np.hstack(pairs))[0]


def estimator(method):
    if method == "umap":
        import umap

        return umap.UMAP(metric="jaccard", n_jobs=1, random_state=0)
    import uncrumple

    return uncrumple.Uncrumple(metric="jaccard", n_jobs=1, random_state=0)


@click.command(help=__doc__)
@click.argument("method", type=click.Choice(["uncrumple", "umap"]))
@click.option("--rows", "n_rows", default=100_000)
@click.option("--dense", is_flag=True, help="Hand over a Boolean array, and not a sparse matrix.")
def main(method, n_rows, dense):
    rows = fingerprints(n_rows)[0]
    given = rows.toarray() if dense else rows
    estimator(method).fit(given[:WARM_UP_ROWS])
    start = time.process_time()
    z = estimator(method).fit_transform(given)
    seconds = time.process_time() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    recall, spearman = scores(rows, z)
    print(f"{method}: {seconds:.1f} CPU seconds, {megabytes:.0f} MB, recall {recall:.3f}, Spearman {spearman:.3f}")


if __name__ == "__main__":
    main()
