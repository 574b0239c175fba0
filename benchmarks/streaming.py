"""Place rows from a Zarr store with `uncrumple transform`, and print each process's peak memory.

    python -m benchmarks.streaming [--rows 20000000] [--columns 50] [--workers 2] [--folder DIR]

The command runs once alone and once on a Dask cluster on loopback. The store needs about rows x columns x 4 bytes
of disk.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, LocalCluster

from benchmarks.memory import own_status, peak_gigabytes

CHUNK_ROWS = 100_000
COMMAND = """
import benchmarks.memory, uncrumple._cli
uncrumple._cli.main(standalone_mode=False)
print(benchmarks.memory.own_status())
"""


def noisy_clusters(n_rows: int, n_columns: int, seed: int) -> np.ndarray:
    """Twenty flat groups, in the same places for every seed."""
    layout, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres, axes = layout.normal(0, 4, (20, 8)), layout.normal(size=(8, n_columns))
    latent = centres[rng.integers(20, size=n_rows)] + rng.normal(size=(n_rows, 8))
    return (latent @ axes + rng.normal(0, 0.5, (n_rows, n_columns))).astype(np.float32)


def write_store(path: Path, n_rows: int, n_columns: int) -> None:
    store = zarr.open_array(path, mode="w", shape=(n_rows, n_columns), chunks=(CHUNK_ROWS, n_columns), dtype="f4")
    for start in range(0, n_rows, CHUNK_ROWS):
        store[start : start + CHUNK_ROWS] = noisy_clusters(min(CHUNK_ROWS, n_rows - start), n_columns, start)


def run(label: str, *words: object) -> None:
    start = time.perf_counter()
    line = [sys.executable, "-c", COMMAND, *map(str, words)]
    status = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(f"{label:<28}{peak_gigabytes(status):6.2f} GB{time.perf_counter() - start:8.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2, help="0 skips the cluster")
    parser.add_argument("--folder", type=Path, help="where the temporary files go")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        store, model = folder / "points.zarr", folder / "model.safetensors"
        write_store(store, options.rows, options.columns)
        print(f"{options.rows:,} x {options.columns} float32 in Zarr; peak memory and wall time")
        run("embed", "embed", store, "-o", folder / "fit.npy", "--model", model, "-q")
        run("transform", "transform", model, store, "-o", folder / "alone.npy", "-q")
        if not options.workers:
            return

        cluster = LocalCluster(
            n_workers=options.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        with cluster, Client(cluster) as client:
            flags = ["-o", folder / "cluster.npy", "--scheduler", cluster.scheduler_address, "-q"]
            run("transform --scheduler", "transform", model, store, *flags)
            for number, status in enumerate(client.run(own_status).values(), start=1):
                print(f"{f'  worker {number}':<28}{peak_gigabytes(status):6.2f} GB")
            print(f"{'  scheduler and this script':<28}{peak_gigabytes(own_status()):6.2f} GB")
        difference = np.abs(np.load(folder / "alone.npy") - np.load(folder / "cluster.npy")).max()
        print(f"Largest difference between the two maps: {difference:g}")


if __name__ == "__main__":
    main()
