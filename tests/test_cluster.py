"""On a real Dask cluster of two worker processes, results equal the local ones, even if a worker dies."""

import os
import signal

import dask.array
import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from distributed import Client, LocalCluster
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from uncrumple import Uncrumple, datasets
from uncrumple import _limits as limits
from uncrumple._cli import main
from uncrumple._io.chunks import each_chunk, gathered
from uncrumple._io.dataset import Request
from uncrumple._io.reading import read
from uncrumple._neighbors.cells import CellIndex

pytestmark = pytest.mark.slow

POINTS = datasets.swiss_roll(1200).points
WORKER_BYTES = 900 * 10**6


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),  # a full worker is ended, and never waits
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, memory_limit=WORKER_BYTES, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def model():
    return Uncrumple(random_state=0).fit(POINTS)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The points in a Zarr store of twelve chunks, which the commands take for a large one."""
    monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
    monkeypatch.setattr(limits, "CHUNK_BYTES", 1)
    zarr.open_array(tmp_path / "points.zarr", mode="w", shape=POINTS.shape, chunks=(100, 3), dtype="f8")[:] = POINTS
    return tmp_path / "points.zarr"


def test_dask_arrays(client, model, store):
    points = dask.array.from_zarr(store)
    fitted = Uncrumple(random_state=0).fit(points)
    for lazy, expected in [
        (fitted.transform(points), model.embedding_),
        (fitted.denoise(points), model.denoise(POINTS)),
    ]:
        assert isinstance(lazy, dask.array.Array)
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-5)


@pytest.mark.parametrize("command", ["embed", "transform", "denoise"])
def test_commands_give_the_local_result(client, model, store, tmp_path, command):
    model.save(tmp_path / "m.safetensors")
    words = {"embed": [], "transform": [tmp_path / "m.safetensors"], "denoise": []}[command]

    def output(name, *flags):
        line = [command, *words, store, "-o", tmp_path / name, *flags]
        result = CliRunner().invoke(main, [str(word) for word in line], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return np.load(tmp_path / name)

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    local, before = output("local.npy"), tasks_run()
    np.testing.assert_allclose(output("remote.npy", "--scheduler", client.scheduler.address), local, atol=1e-5)
    assert tasks_run() - before >= 24


def test_a_worker_is_killed_midway(client, model, store, tmp_path):
    obituary, fatal_row = tmp_path / "killed", POINTS[600]

    def place_or_die(rows):
        if (rows[0] == fatal_row).all() and not obituary.exists():
            obituary.write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return model.transform(rows)

    workers = set(client.run(os.getpid).values())
    placed = gathered(each_chunk(read(store, Request()).points, place_or_die, client), len(POINTS))
    assert int(obituary.read_text()) in workers
    np.testing.assert_allclose(placed, model.embedding_, atol=1e-5)


def test_workers_smaller_than_the_data_do_the_search_and_one_may_die(client, monkeypatch, tmp_path):
    def noisy(kinds):
        noise = np.random.default_rng(kinds[0, 0]).random((len(kinds), 4000)) - 0.5
        return noise + 0.05 * np.random.default_rng(0).normal(size=(5, 4000))[kinds[:, 0] % 5]

    def watch():
        search = CellIndex._others_nearest

        def watched(shard, k, first, queries, *others):
            if first and not (tmp_path / "killed").exists():
                (tmp_path / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            (tmp_path / f"searched {len(shard.points)}").touch()
            return search(shard, k, first, queries, *others)

        CellIndex._others_nearest = watched
        return os.getpid()

    numbers = dask.array.arange(30_000, chunks=500)[:, None]
    rows = numbers.map_blocks(noisy, chunks=(500, 4000), dtype=float)
    assert rows.nbytes > WORKER_BYTES
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr(limits, "WORKER_SHARD_CELLS", 40_000)
    client.wait_for_workers(2)
    workers = set(client.run(watch).values())
    fitted = Uncrumple(random_state=0).fit(rows)

    assert fitted.n_signal_ == 4
    assert len(fitted.map_.rows) == 30_000
    assert int((tmp_path / "killed").read_text()) in workers
    assert [path.name for path in tmp_path.glob("searched*")] == ["searched 10000"]
    # The model's graph, against the same search in this process.
    links = fitted.map_.coordinates.links.neighbors
    assert np.mean(links == fitted.map_.index.own_neighbors(links.shape[1])[1]) > 0.999
    assert adjusted_rand_score(KMeans(5, random_state=0).fit_predict(fitted.embedding_), np.arange(30_000) % 5) > 0.99
