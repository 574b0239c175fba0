"""The paper's data sets and a few shapes of known topology, with the clean points beside the noisy ones."""

from uncrumple.datasets._scans import PARTNET_OBJECTS, mammoth, partnet
from uncrumple.datasets._shapes import PointCloud, circle, sphere, spheres, swiss_roll, torus, tree, trefoil

__all__ = [
    "PARTNET_OBJECTS",
    "PointCloud",
    "circle",
    "mammoth",
    "partnet",
    "sphere",
    "spheres",
    "swiss_roll",
    "torus",
    "tree",
    "trefoil",
]
