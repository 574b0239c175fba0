"""Raw counts beside scanpy's recipe and MAGIC, and images under added noise beside UMAP.

The raw folder holds each of SETS as an .npz file, with the parts of a CSR matrix and the labels as y.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from benchmarks import races
from benchmarks.context import ours, umap
from benchmarks.tables import Row, print_tables
from uncrumple import ManifoldDenoiser

SETS = ("pbmc_sorted", "worm_neurons", "paul15_counts", "atac_cell_lines", "bbc_words")


def load(folder: Path, name: str) -> tuple[sparse.csr_matrix, np.ndarray]:
    with np.load(folder / f"{name}.npz") as file:
        parts = file["data"].astype(np.float32), file["indices"].astype(np.int32), file["indptr"]
        return sparse.csr_matrix(parts, tuple(file["shape"])), file["y"]


def thinned(counts: sparse.csr_matrix, shares: np.ndarray) -> sparse.csr_matrix:
    """As a shallower run would give them, with a share for each row."""
    kept = counts.copy()
    kept.data[:] = np.random.default_rng(0).binomial(counts.data.astype(int), shares.repeat(np.diff(counts.indptr)))
    kept.eliminate_zeros()
    return kept


def by_scanpy(counts: sparse.csr_matrix, **options: object) -> np.ndarray:
    """Its usual recipe: equal totals, logarithms, 2,000 variable genes, 50 components and UMAP."""
    import anndata
    import scanpy as sc

    cells = anndata.AnnData(counts.copy())
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=2000)
    sc.pp.pca(cells, n_comps=50)
    return umap().set_params(**options).fit_transform(cells.obsm["X_pca"])


def by_components(rows: np.ndarray) -> np.ndarray:
    return umap().fit_transform(PCA(50, random_state=0).fit_transform(rows))


def by_magic(counts: sparse.csr_matrix) -> np.ndarray:
    """With the roots taken first, which serves it best on this test."""
    from magic import MAGIC

    roots = np.sqrt(counts.toarray())
    is_seen = roots.any(axis=0)
    roots[:, is_seen] = MAGIC(verbose=0, random_state=0).fit_transform(roots[:, is_seen] / roots.sum(1, keepdims=True))
    return roots


def nearest(points: np.ndarray, k: int) -> np.ndarray:
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)


def agreement(image: np.ndarray, labels: np.ndarray) -> float:
    return float((labels[nearest(image, 10)] == labels[:, None]).mean())


def timed(function: Callable[..., np.ndarray], *arguments: object, **options: object) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def map_rows(folder: Path) -> Iterator[Row]:
    for name in SETS:
        counts, labels = load(folder, name)
        is_shallow = np.random.default_rng(1).random(len(labels)) < 0.5
        mixed = thinned(counts, np.where(is_shallow, 1 / 3, 1))
        row = {"data": name}
        for method, draw in {"ours": ours().fit_transform, "scanpy": by_scanpy}.items():
            row[f"purity, {method}"] = f"{agreement(draw(counts), labels):.2f}"
            row[f"depths mixed, {method}"] = f"{2 * (1 - agreement(draw(mixed), is_shallow)):.2f}"
        yield row | race(counts)
    yield {"data": "50,000 simulated cells"} | race(sparse.csr_matrix(races.counts(50_000)))


def race(counts: sparse.csr_matrix) -> Row:
    recipe = partial(by_scanpy, compatibility_layout=False, random_state=None, n_jobs=-1)
    own, peer = (min(timed(draw, counts)[1] for _ in range(2)) for draw in (ours().fit_transform, recipe))
    return {"times as fast": f"{peer / own:.1f}"}


def rate_rows(folder: Path) -> Iterator[Row]:
    """Molecular cross-validation (Batson, Royer and Webber 2019): the log likelihood gained for each unseen count."""
    for name in SETS:
        counts = load(folder, name)[0]
        seen = thinned(counts, np.full(counts.shape[0], 0.8))
        unseen = (counts - seen).tocoo()
        usual = np.asarray(seen.sum(axis=0)).ravel() + 0.5
        usual = (usual / usual.sum())[unseen.col]
        row, seconds = {"data": name}, []
        for method, denoise in {"ours": ManifoldDenoiser(random_state=0).fit_transform, "MAGIC": by_magic}.items():
            rates, spent = timed(denoise, seen)
            # A little of the mean row keeps a rate of 0 from costing without limit.
            shares = 0.98 * rates[unseen.row, unseen.col] / rates.sum(axis=1)[unseen.row] + 0.02 * usual
            row[f"gain, {method}"] = f"{np.average(np.log(shares / usual), weights=unseen.data):.3f}"
            seconds.append(spent)
        yield row | {"times as fast": f"{seconds[1] / seconds[0]:.0f}"}


def noises(shape: tuple[int, int]) -> dict[str, np.ndarray]:
    """Several kinds, for pixels that run from 0 to 1."""
    rng = np.random.default_rng(1)
    noise = rng.normal(size=shape)
    return {
        "None": 0 * noise,
        "Even, 0.3": 0.3 * noise,
        "Even, 0.8": 0.8 * noise,
        "Stronger in some rows": 0.5 * noise * rng.lognormal(0, 0.5, (shape[0], 1)),
        "Stronger in some columns": 0.4 * noise * rng.lognormal(0, 0.8, shape[1]),
        "Heavy tails": 0.4 * rng.standard_t(3, shape),
        "Shared by four pixels in a line": 0.5 * sum(np.roll(noise, step, axis=1) for step in range(4)) / 2,
    }


def noise_rows(folder: Path) -> Iterator[Row]:
    clean = np.loadtxt(folder / "mnist_5k.csv.gz", delimiter=",")[:, :-1] / 255
    truth = nearest(clean, 30)
    methods = {
        "ours": ours().fit_transform,
        "noise=0": ours(noise=0).fit_transform,
        "UMAP": umap().fit_transform,
        "50 components, UMAP": by_components,
    }
    for name, added in noises(clean.shape).items():
        found = (nearest(draw(clean + added), 30) for draw in methods.values())
        recalls = (f"{(own[:, :, None] == truth[:, None]).any(axis=2).mean():.2f}" for own in found)
        yield {"noise": name, **dict(zip(methods, recalls, strict=True))}


@click.command(help=__doc__)
@click.argument("table", type=click.Choice(["maps", "rates", "noise"]))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(table: str, folder: Path) -> None:
    print_tables({"maps": map_rows, "rates": rate_rows, "noise": noise_rows}[table](folder))


if __name__ == "__main__":
    main()
