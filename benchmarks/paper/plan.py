"""Which fits each experiment needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from benchmarks.paper.data import MAMMOTH, ROLL, SPHERES, Data
from benchmarks.paper.methods import ABLATIONS, OURS, PEERS, SEEDLESS, weights
from uncrumple.datasets import PARTNET_OBJECTS

EXPERIMENTS = ("main", "ablation", "partnet", "noise", "size", "dimension", "real", "grid")
SPHERE_NOISES = (0.0, 0.5)  # the paper's spheres have no noise, so a noisy copy joins its sweep


class Run(NamedTuple):
    """One fit. Experiments that need the same fit share it."""

    data: Data
    method: str
    seed: int
    options: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Scale:
    """How large the experiments are. The defaults are the paper's."""

    roll: Data = Data(ROLL, 2000, noise=0.02)  # noqa: RUF009 (immutable)
    spheres: Data = Data(SPHERES, 1800, 101, 0.0)  # noqa: RUF009
    scans: bool = True
    peers: Sequence[str] = tuple(PEERS)
    noises: Sequence[float] = tuple(step / 200 for step in range(11))
    sizes: Sequence[int] = range(500, 5001, 500)
    dimensions: Sequence[int] = (4, 8, 16, 32, 64, 128)
    grid: Sequence[float] = (0, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 50, 100)
    brief: bool = False


QUICK = Scale(
    roll=Data(ROLL, 200, noise=0.02),
    spheres=Data(SPHERES, 180, 8, 0.0),
    scans=False,
    peers=("PCA", "Isomap"),
    noises=(0.0, 0.02),
    sizes=(100, 200),
    dimensions=(4, 8),
    grid=(0, 1),
    brief=True,
)


def plan(scale: Scale, real: Sequence[Data], seeds: int, wide_seeds: int) -> dict[str, list[Run]]:
    """Each experiment's fits, seed by seed, so that a stopped command leaves whole tables."""

    def runs(sets: Sequence[Data], methods: Sequence[str], count: int = seeds, **options: float) -> list[Run]:
        return [
            Run(data, method, seed, tuple(_changes(scale, data, method, options).items()))
            for seed, data, method in product(range(count), sets, methods)
            if seed == 0 or method not in SEEDLESS
        ]

    compared = (*OURS, "Vanilla AE", "Topo AE", *scale.peers)
    surfaces = [scale.roll, Data(MAMMOTH)] if scale.scans else [scale.roll]
    widths = [scale.spheres._replace(columns=n, noise=noise) for noise in SPHERE_NOISES for n in scale.dimensions]
    cells = [
        run
        for data, topology, geometry in product(surfaces, scale.grid, scale.grid)
        for run in runs([data], ["MRTG"], wide_seeds, topology_weight=topology, geometry_weight=geometry)
    ]
    return {
        "main": runs([*surfaces, scale.spheres], compared),
        "ablation": runs([scale.roll], [*ABLATIONS, "Uncrumple"]),
        "partnet": runs([Data(name) for name in PARTNET_OBJECTS if scale.scans], compared, wide_seeds),
        "noise": runs([scale.roll._replace(noise=noise) for noise in scale.noises], OURS),
        "size": runs([scale.roll._replace(rows=rows) for rows in scale.sizes], OURS),
        "dimension": runs(widths, OURS),
        "real": runs(real, compared),
        "grid": sorted(cells, key=lambda run: run.seed),
    }


def _changes(scale: Scale, data: Data, method: str, options: dict[str, float]) -> dict[str, float]:
    """The options that differ from the method's usual ones on this data."""
    changed = {name: value for name, value in options.items() if weights(data.name)[name] != value}
    if scale.brief and method not in (*PEERS, "Uncrumple"):
        changed |= {"epochs": 2}
    return changed
