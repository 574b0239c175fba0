"""Data beyond the training sample, and beyond memory."""

import anndata
import dask.array
import numpy as np
import pytest
import zarr
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from uncrumple import ManifoldDenoiser, Uncrumple, datasets
from uncrumple import _limits as limits
from uncrumple._neighbors.index import ExactIndex

pytestmark = pytest.mark.slow

X = datasets.tree(2500, n_features=6).points


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 32_000)


def as_memmap(folder):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode="r")


def as_zarr(folder):
    stored = zarr.open(str(folder / "x.zarr"), mode="w", shape=X.shape, chunks=(300, 4), dtype=X.dtype)
    stored[:] = X
    return stored


def as_backed(folder, container=np.asarray):
    anndata.AnnData(container(X)).write_h5ad(folder / "x.h5ad")
    return anndata.read_h5ad(folder / "x.h5ad", backed="r").X


STORES = {
    "memmap": as_memmap,
    "zarr": as_zarr,
    "backed": as_backed,
    "backed sparse": lambda folder: as_backed(folder, sparse.csr_matrix),
    "dask": lambda _: dask.array.from_array(X, chunks=(700, 4)),
    "dask of unknown size": lambda _: (lazy := dask.array.from_array(X, chunks=700))[lazy[:, 0] < np.inf],
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_stored_arrays_give_the_in_memory_result(store, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 500)
    source = store(tmp_path)
    streamed, local = (Uncrumple(random_state=0).fit(rows) for rows in (source, X))
    np.testing.assert_allclose(streamed.embedding_, local.embedding_, atol=1e-4)
    for method in (local.transform, local.denoise, local.score_samples):
        np.testing.assert_allclose(method(source), method(X), atol=1e-9)


def test_dask_results_are_lazy():
    def never(block):
        raise AssertionError("computed")

    lazy = dask.array.from_array(X, chunks=700).map_blocks(never, meta=X[:0])
    model = Uncrumple(random_state=0).fit(X[:300])
    results = model.transform(lazy), model.denoise(lazy), ManifoldDenoiser().fit(X[:300]).transform(lazy)
    assert [result.chunks for result in results] == [(lazy.chunks[0], (width,)) for width in (2, 6, 6)]


def test_rows_too_rare_for_the_sample_get_a_place_of_their_own(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 1600)
    monkeypatch.setattr(limits, "memory_size", lambda: 3000 * 2 * (limits.ROW_BYTES + 15 * limits.NEIGHBOR_BYTES))
    rng = np.random.default_rng(1)  # with a uniform sample alone, this draw scores 0.66
    centres = 4 * rng.normal(size=(6, 12)).astype(np.float32)
    points = centres[rng.integers(6, size=80_000)] + rng.standard_normal((80_000, 12), dtype=np.float32)
    unseen_by_pca = np.linalg.svd(centres - centres.mean(0))[2][-1]
    points[:40] = centres[0] + 12 * unseen_by_pca + rng.normal(size=(40, 12))
    Z = Uncrumple(random_state=0).fit_transform(points)
    neighbours = NearestNeighbors(algorithm="brute").fit(Z).kneighbors(Z[:40], 10, return_distance=False)
    assert (neighbours < 40).mean() > 0.9


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array, lambda rows: zarr.array(rows, chunks=(100, 6))])
def test_a_bad_value_is_named_wherever_it_is_met(monkeypatch, stored):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(limits, "CHUNK_BYTES", 10_000)
    spoilt = X.copy()
    spoilt[2345, 4] = np.inf
    for call in (Uncrumple(random_state=0).fit, Uncrumple().fit(X[:200]).transform):
        with pytest.raises(ValueError, match=r"The first is in row 2,345 \(counted from 0\), column 4\.$"):
            call(stored(spoilt))


def test_more_neighbours_leave_room_for_fewer_rows(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(limits, "memory_size", lambda: 10_000_000)
    few, many = (len(Uncrumple(n_neighbors=k, random_state=0).fit(X).map_.rows) for k in (10, 200))
    assert many < 1000 < 2400 < few


@pytest.mark.parametrize(
    ("own", "limit"),
    [
        ("0::/jobs/7/step", "jobs/7/memory.max"),
        ("5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("4:memory:/docker/4f2a", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_control_group_of_either_version_bounds_the_memory(monkeypatch, tmp_path, own, limit):
    (tmp_path / "own").write_text(own + "\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / limit).parent.mkdir(parents=True)
    (tmp_path / limit).write_text("123456\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    assert limits.memory_size() == 123456


def test_few_neighbours_do_not_bring_on_a_search_of_all_pairs(monkeypatch):
    sizes, search = [], ExactIndex.own_neighbors
    monkeypatch.setattr(
        ExactIndex, "own_neighbors", lambda self, *given: sizes.append(len(self.points)) or search(self, *given)
    )
    Uncrumple(n_neighbors=8, noise=0, random_state=0).fit(np.random.default_rng(0).normal(size=(7000, 10)))
    assert max(sizes) < 7000
