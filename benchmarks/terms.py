"""Drop each of Uncrumple's terms in turn, or draw with the autoencoder instead, and print what changes.

    python -m benchmarks.terms [--scans DIR] [--real DIR] [--seeds 3]

A tenth of the rows is held out of each fit, for the decoding error.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
from sklearn.neighbors import NearestNeighbors

from benchmarks.paper.data import MAMMOTH, Data, Folders, load, real_sets
from uncrumple import Uncrumple, datasets, metrics
from uncrumple.topology import persistence

SETTINGS = {
    "every term": {},
    "no reconstruction": {"noise": 0},
    "no topology": {"topology_weight": 0},
    "no geometry": {"geometry_weight": 0},
    "the autoencoder": {"refine": False},
}
SURFACES = ("roll", "roll, unrolled", MAMMOTH, "rocket")


def cases(folders: Folders) -> Iterator[tuple[str, datasets.PointCloud, bool]]:
    """Each data set's name, its points, and whether to unroll it."""
    yield "ring in 50-D", datasets.circle(n_features=50, noise=0.25), False
    yield "roll", datasets.swiss_roll(), False
    yield "roll, unrolled", datasets.swiss_roll(5000, noise=0.035), True
    for data in [Data(MAMMOTH), Data("rocket"), *real_sets(folders.real)]:
        if data.name in (MAMMOTH, "rocket", "COIL-20", "head direction"):
            yield data.name, load(data, folders), False


def longest_loop(embedding: np.ndarray) -> float:
    """The longest loop's lifetime among 400 rows, as a share of their diameter."""
    distances = pdist(np.random.default_rng(0).permutation(embedding)[:400])
    return np.diff(persistence(squareform(distances))[1].intervals).max(initial=0) / distances.max()


def squash(truth: np.ndarray, embedding: np.ndarray) -> float:
    """The median ratio of the long to the short axis of the ellipse that a small disc on the data is drawn as."""
    near = NearestNeighbors(n_neighbors=20).fit(truth).kneighbors(truth[:1000], return_distance=False)
    patches, images = (points[near] - points[near].mean(1, keepdims=True) for points in (truth, embedding))
    left, spreads, _ = np.linalg.svd(patches, full_matrices=False)
    jacobians = (left[:, :, :2] / spreads[:, None, :2]).swapaxes(1, 2) @ images
    return float(np.median(np.linalg.cond(jacobians)))


def measure(name: str, cloud: datasets.PointCloud, seed: int, **options: object) -> dict[str, float]:
    order = np.random.default_rng(seed).permutation(len(cloud.points))
    unseen, seen = cloud.points[order[: len(order) // 10]], order[len(order) // 10 :]
    model = Uncrumple(random_state=seed, **options).fit(cloud.points[seen])
    truth, embedding = (cloud.flat if model.unroll else cloud.clean)[seen], model.embedding_
    objects = cloud.labels[seen] if name == "COIL-20" else np.zeros(len(seen))
    scores = metrics.evaluate(truth, embedding)
    error = np.linalg.norm(model.inverse_transform(model.transform(unseen)) - unseen)
    return {
        **{key: scores[key] for key in ("knn", "trust", "spearman")},
        "loop": np.mean([longest_loop(embedding[objects == label]) for label in np.unique(objects)]),
        "squash": squash(truth, embedding) if name in SURFACES else np.nan,
        "decoding": error / np.linalg.norm(unseen - unseen.mean(0)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=Path, help="holds mammoth_3d.json and partnet_data.h5, or they are downloaded")
    parser.add_argument("--real", type=Path, help="the folder with COIL20.mat and dataHD.mat")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--n-jobs", type=int, default=-1)
    options = parser.parse_args()
    for name, cloud, unroll in cases(Folders(options.scans, options.real)):
        runs = pd.DataFrame(
            {"setting": label, **measure(name, cloud, seed, unroll=unroll, n_jobs=options.n_jobs, **setting)}
            for label, setting in SETTINGS.items()
            for seed in range(options.seeds)
        )
        summary = runs.groupby("setting", sort=False).agg(["mean", "std"]).round(3)
        print(f"\n{name}\n{summary.to_string()}", flush=True)


if __name__ == "__main__":
    main()
