"""Labelling new rows by their nearest training rows."""

from typing import Any

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._graph.neighbors import NeighborIndex
from uncrumple._graph.prototypes import Prototypes
from uncrumple._layout.placement import N_NEIGHBORS, neighbor_weights
from uncrumple._layout.voting import vote
from uncrumple._prepare.targets import class_codes

# Distances to the nearest prototype, in its radii, between which confidence falls to nothing.
_FAMILIAR = 1.5
_FOREIGN = 3.0


class LabelTransfer:
    """Neighbours are found among the training rows' principal coordinates or, if the model has none, on the map."""

    def __init__(
        self, fitted: FittedMap, pca: PrincipalComponents, prototypes: Prototypes, embedding: np.ndarray, labels: Any
    ) -> None:
        self._labels = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
        if self._labels.shape != (len(embedding),):
            raise ValueError(
                f"labels must hold one label for each of the {len(embedding):,} rows that the model was fitted to, "
                f"and has shape {self._labels.shape}."
            )
        self._codes = class_codes(self._labels)[0]
        if (self._codes < 0).all():
            raise ValueError("Every one of the labels is missing.")
        self._map = fitted
        self._pca = pca
        self._prototypes = prototypes
        self._embedding = embedding
        self._on_map = None if fitted.placement else NeighborIndex(embedding.astype(np.float64))

    def votes(self, rows: Matrix) -> np.ndarray:
        """(m, 2) the winning label's code, or -1, and the confidence, for processed `rows`."""
        distances, voters = self._neighbors(rows)
        codes, shares = vote(self._codes[voters], neighbor_weights(distances))
        familiarity = np.interp(self._prototypes.novelty(self._pca, rows), [_FAMILIAR, _FOREIGN], [1, 0])
        return np.column_stack([codes, shares * familiarity])

    def decoded(self, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels and confidences. A row whose neighbours all lack a label lacks one too."""
        codes, examples = np.unique(self._codes, return_index=True)
        found = self._labels[examples[np.searchsorted(codes, votes[:, 0])]]
        if found.dtype == object and len({type(label) for label in self._labels[examples]}) == 1:
            found = found if isinstance(found[0], str) else np.array(found.tolist())
        return found, votes[:, 1].astype(np.float64)

    def _neighbors(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Distances and source rows, both (m, k) and nearest first."""
        if placement := self._map.placement:
            distances, found = placement.index.query(self._map.encoder.entry(rows), placement.n_neighbors)
            return distances, placement.rows[found]
        assert self._on_map is not None
        places = self._map.encode(rows)
        found = self._on_map.query(places, min(N_NEIGHBORS, len(self._embedding)))
        distances = np.linalg.norm(self._embedding[found] - places[:, None], axis=2) / self._pca.scale
        order = np.argsort(distances, axis=1)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)
