"""The methods: the paper's model and its ablations at the paper's settings, and all others at their defaults."""

from importlib import import_module
from typing import Any

from benchmarks.paper.data import MAMMOTH, ROLL
from uncrumple import MRTG, Uncrumple
from uncrumple.datasets import PARTNET_OBJECTS

ABLATIONS: dict[str, dict[str, Any]] = {
    "MRTG": {},
    "Vanilla AE": {"reconstruct_manifold": False, "topology_weight": 0, "geometry_weight": 0},
    "Topo AE": {"reconstruct_manifold": False, "geometry_weight": 0},
    "Geom AE": {"reconstruct_manifold": False, "topology_weight": 0},
    "Topo-geom AE": {"reconstruct_manifold": False},
    "MR AE": {"topology_weight": 0, "geometry_weight": 0},
    # A control that the paper lacks: the layer at its starting radii.
    "Untrained layer": {"epochs": 1, "learning_rate": 1e-12},
}
PEERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "PCA": ("sklearn.decomposition", "PCA", {}),
    "t-SNE": ("sklearn.manifold", "TSNE", {}),
    "UMAP": ("umap", "UMAP", {"n_jobs": 1}),
    "Isomap": ("sklearn.manifold", "Isomap", {}),
    "PaCMAP": ("pacmap", "PaCMAP", {}),
    "PHATE": ("phate", "PHATE", {"verbose": 0}),
}
OURS = ("MRTG", "Uncrumple")
SEEDLESS = ("PCA", "Isomap")
ALL = (*ABLATIONS, "Uncrumple", *PEERS)


def weights(data_name: str) -> dict[str, float]:
    """The paper's weights. Real data, which it lacks, gets those of its high-dimensional set."""
    published = {ROLL: (1, 5), MAMMOTH: (0.5, 0.5)} | dict.fromkeys(PARTNET_OBJECTS, (0.01, 0.01))
    return dict(zip(("topology_weight", "geometry_weight"), published.get(data_name, (1, 1)), strict=True))


def build(method: str, data_name: str, seed: int, options: dict[str, Any]) -> Any:
    serial = {"device": "cpu", "n_jobs": 1, "random_state": seed}
    if method in ABLATIONS:
        return MRTG(**weights(data_name) | options | ABLATIONS[method], **serial)
    if method == "Uncrumple":
        return Uncrumple(**options, **serial)
    module, name, fixed = PEERS[method]
    seeding = {} if method == "Isomap" else {"random_state": seed}
    return getattr(import_module(module), name)(n_components=2, **fixed, **seeding)
