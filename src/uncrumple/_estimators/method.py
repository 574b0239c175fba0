"""The whole method, as a list of stages. docs/how-it-works.md explains each, and `stages` holds their details."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.threads import in_background, thread_count
from uncrumple._data.preparation import Preparation
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.stages import Grouping
from uncrumple._denoise.denoising import Manifold
from uncrumple._estimators import stages
from uncrumple._estimators.distance_map import DistanceMap
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._neighbors.links import Links
from uncrumple._neighbors.metrics import STRAIGHT
from uncrumple._neighbors.prototypes import Prototypes

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a fit leaves. Rows that have distances but no coordinates have no manifold and no prototypes."""

    preparation: Preparation
    manifold: Manifold | None
    prototypes: Prototypes | None
    map: FittedMap | DistanceMap
    history: dict[str, np.ndarray]
    summary: str
    links: Links | None = None  # for updates, in the order of the map's index

    @property
    def pca(self) -> PrincipalComponents:
        """The coordinates of the map and the prototypes, which an update can give more axes than the manifold's."""
        assert self.manifold and isinstance(self.map, FittedMap)
        return self.map.pca(self.manifold.pca.scale)


def fit(
    options: "Uncrumple", source: Any, y: Any, grouping: Grouping, rng: np.random.Generator
) -> tuple[Fitted, PreparedRows]:
    """The stages that `options` ask for, fitted to `source`, and its rows as they are once prepared."""
    if options.metric not in STRAIGHT:
        return _fit_distances(options, source, grouping, rng)

    # 1. Scale the columns, use what is known of angles, time, batches and labels, and take principal components.
    preparation, rows, sample = stages.prepare(options, source, y, grouping, rng)

    # 2. Look for a manifold under the noise. That goes on beside the next stages, which seldom need it.
    with in_background(thread_count(options.n_jobs)) as start:
        manifold = start(stages.find_manifold, options, rows, sample, rng.spawn(1)[0])
        prototypes = start(stages.prototypes, sample, rng.spawn(1)[0])
        if not options.refine:
            trained = stages.train_autoencoder(options, sample, manifold.result(), rng)
            return Fitted(preparation, manifold.result(), prototypes.result(), *trained), rows

        # 3. Link every row to its neighbours, after denoising if noise hides the shape.
        # 4. Find the loops, and lay the graph out from coarse to fine with them held open.
        laid, index = stages.index(options, stages.every_row(options, rows, sample, rng))
        space, layout = stages.link_and_lay_out(options, laid, index, rows, manifold, rng)

    # 5. Keep the rows and their places, by which other rows are placed.
    fitted = FittedMap.of_places(laid, index, layout.places, layout.width)
    links = Links(space.graph.neighbors, laid.residual, layout.scale)
    return Fitted(
        preparation, manifold.result(), prototypes.result(), fitted, layout.history, layout.summary, links
    ), rows


def _fit_distances(
    options: "Uncrumple", source: Any, grouping: Grouping, rng: np.random.Generator
) -> tuple[Fitted, PreparedRows]:
    """The same under another metric, or from given distances. What needs coordinates is left out."""
    preparation, rows = stages.preprocess(options, source, grouping, rng)
    space, index, kept = stages.link_by_distance(options, rows, rng)
    layout = stages.lay_out(options, space, rng)
    fitted = DistanceMap.of_places(space, index, kept, layout.places, layout.width)
    return Fitted(preparation, None, None, fitted, layout.history, layout.summary), rows
