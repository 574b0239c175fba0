"""Time a fit on a GPU beside the CPU's, warm and from host array to host array, and score both maps.

    python -m benchmarks.gpu [--device cuda] [--rows 1000000] [--columns 50]

Each device fits twice, and the second fit is timed. Without a GPU, ``--device cpu:0 --rows 20000`` runs the same
torch code on the CPU. Recall and purity are of the 100 nearest among all rows, for 1,000 of them.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.neighbors import NearestNeighbors

from uncrumple import Uncrumple
from uncrumple._arrays.tensors import resolve_device
from uncrumple._estimators import fit as stages
from uncrumple._layout import solver

STAGES = {"index": (stages, "index"), "link": (stages, "link"), "solve": (solver, "lay_out")}  # that use the device
N_GROUPS = 30
N_JUDGED = 1000
N_NEAREST = 100


def make_data(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """float32 rows in groups of unequal size, each a noisy curved sheet of six dimensions, and their labels."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(2, N_GROUPS + 2)
    labels = rng.choice(N_GROUPS, n_rows, p=shares / shares.sum())
    points = 0.3 * rng.standard_normal((n_rows, n_columns), np.float32)
    for label in range(N_GROUPS):
        rows = np.flatnonzero(labels == label)
        bent = np.tanh(rng.normal(size=(len(rows), 6)) @ rng.normal(0, 0.5, (6, n_columns)))
        points[rows] += bent + rng.normal(0, 3, n_columns) / np.sqrt(np.arange(1, n_columns + 1))
    return points, labels


def nearest(points: np.ndarray) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=N_NEAREST + 1, algorithm="brute").fit(points)
    return search.kneighbors(points[:N_JUDGED], return_distance=False)[:, 1:]


def timed_fit(points: np.ndarray, device: str) -> tuple[np.ndarray, dict[str, float]]:
    """The map, and the seconds of each stage. Stages return host arrays, so they leave no work on the device."""
    seconds = dict.fromkeys(STAGES, 0.0)

    def timed(name: str, stage: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = stage(*args, **options)
            seconds[name] += time.perf_counter() - start
            return result

        return run

    with ExitStack() as stack:
        for name, (module, function) in STAGES.items():
            stack.enter_context(patch.object(module, function, timed(name, getattr(module, function))))
        start = time.perf_counter()
        places = Uncrumple(device=device, random_state=0).fit_transform(points)
        total = time.perf_counter() - start
    return places, {"seconds": total, **seconds, "other": total - sum(seconds.values())}


def measure(points: np.ndarray, labels: np.ndarray, true: np.ndarray, device: str) -> dict[str, Any]:
    first = timed_fit(points, device)[0]
    places, seconds = timed_fit(points, device)
    found = nearest(places)
    return seconds | {
        "recall": np.mean([np.isin(ours, theirs) for ours, theirs in zip(found, true, strict=True)]),
        "purity": np.mean(labels[found] == labels[:N_JUDGED, None]),
        "spearman": spearmanr(pdist(points[:N_JUDGED]), pdist(places[:N_JUDGED]))[0],
        "repeats": np.array_equal(first, places),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    options = parser.parse_args()
    try:
        device = resolve_device(options.device)
    except ValueError as error:
        parser.error(str(error))
    points, labels = make_data(options.rows, options.columns)
    true = nearest(points)
    results = {name: measure(points, labels, true, name) for name in (options.device, "cpu")}
    print(f"{options.rows:,} rows of {options.columns} columns, torch {torch.__version__}")
    print(pd.DataFrame.from_dict(results, orient="index").round(3).to_string())
    if device.type == "cuda":
        print(f"{torch.cuda.get_device_name(device)}: at most {torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
