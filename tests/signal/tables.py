"""Wide, noisy rows whose truth is known."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def cells(n=900, n_genes=600, n_types=4, depth=400, seed=0):
    """Sparse counts, their types, and their rates. A twentieth of the genes mark each type."""
    rng = np.random.default_rng(seed)
    profiles = rng.lognormal(0, 1.2, n_genes) * np.where(rng.random((n_types, n_genes)) < 0.05, 8, 1)
    types = rng.integers(n_types, size=n)
    rates = (profiles / profiles.sum(1, keepdims=True))[types] * rng.lognormal(np.log(depth), 0.6, (n, 1))
    return sparse.csr_array(rng.poisson(rates).astype(float)), types, rates


def logarithms(counts, total=1e4):
    return sparse.csr_array(counts.multiply(total / counts.sum(axis=1)[:, None])).log1p()


def widened(points, width, rng):
    return points @ np.linalg.qr(rng.normal(size=(width, points.shape[1])))[0].T


def uneven(clean, rng, by_row=0.5, by_column=0.5):
    levels = rng.lognormal(0, by_row, (len(clean), 1)) * rng.lognormal(0, by_column, clean.shape[1])
    return clean + levels * rng.normal(size=clean.shape)


def groups(n=800, width=200, count=4, seed=0):
    """Noisy rows, their groups, and the rows without the noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(count, size=n)
    clean = widened(7 * np.eye(count)[labels], width, rng)
    return uneven(clean, rng), labels, clean


def agreement(points, labels):
    """The share of each row's ten nearest that have its label. For two equal classes that mix, it is a half."""
    return (
        labels[NearestNeighbors(n_neighbors=10).fit(points).kneighbors(return_distance=False)] == labels[:, None]
    ).mean()
