"""One fit, and all that is measured on it."""

import time
from functools import cache

import numpy as np
import torch
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

from benchmarks.paper.data import ROLL, Folders, load
from benchmarks.paper.methods import build
from benchmarks.paper.plan import Run
from uncrumple import MRTG, datasets
from uncrumple.metrics import evaluate
from uncrumple.nn import ManifoldReconstruction


def measure(run: Run, folders: Folders) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """The scores, and the points to draw. A score with no prefix compares the map with the input."""
    cloud, model = load(run.data, folders), build(run.method, run.data.name, run.seed, dict(run.options))
    start = time.process_time()
    image = model.fit_transform(cloud.points.copy())
    scores = {"seconds": time.process_time() - start} | evaluate(cloud.points, image)
    if run.data.noise is None:
        return scores, {"map": image}

    scores |= _prefixed("clean", evaluate(cloud.clean, image)) | _prefixed("input", _errors(cloud.points, run, cloud))
    manifolds = {"manifold": model.denoise(cloud.points)} if run.method == "Uncrumple" else {}
    if getattr(model, "reconstruct_manifold", False):
        manifolds = {"manifold": model.denoise(cloud.points), "batches": _in_batches(model, cloud.points)}
        scores |= dict(zip(("r0", "r1", "r2"), model.radii_, strict=True))
    for name, manifold in manifolds.items():
        scores |= _prefixed(name, _errors(manifold, run, cloud))
        scores |= _prefixed(f"{name}.map", evaluate(manifold, image))
        scores |= _prefixed(f"{name}.input", evaluate(cloud.points, manifold))
    return scores, {"map": image, **manifolds}


def _in_batches(model: MRTG, points: np.ndarray) -> np.ndarray:
    """The layer as training sees it, with neighbours from one batch. `denoise` takes them from all rows."""
    layer = ManifoldReconstruction(model.radii_ * np.ptp(points), smoothness=model.smoothness)
    manifold, order = np.empty_like(points), np.random.default_rng(0).permutation(len(points))
    for rows in gen_batches(len(points), model.batch_size):
        manifold[order[rows]] = layer(torch.from_numpy(points[order[rows]])).detach()
    return manifold


def _errors(points: np.ndarray, run: Run, cloud: datasets.PointCloud) -> dict[str, float]:
    """RMS distances. Noise along the surface cannot be undone, so the roll is also measured across it."""
    errors = {"to_input": _rms(points - cloud.points), "to_clean": _rms(points - cloud.clean)}
    if run.data.name == ROLL:
        errors["to_surface"] = _rms(_roll_surface().query(points)[0])
    return errors


def _prefixed(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}.{name}": value for name, value in scores.items()}


def _rms(offsets: np.ndarray) -> float:
    return float(np.linalg.norm(offsets) / np.sqrt(len(offsets)))


@cache
def _roll_surface() -> KDTree:
    """A dense sample stands for the surface: its gaps are a tenth of the paper's noise."""
    return KDTree(datasets.swiss_roll(200_000).clean)
