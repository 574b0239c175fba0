"""Labelling new rows by their nearest training rows."""

from functools import cached_property
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix
from uncrumple._data.targets import class_codes
from uncrumple._estimators.distance_map import DistanceMap
from uncrumple._estimators.method import Fitted
from uncrumple._layout.placement import N_NEIGHBORS, neighbor_weights
from uncrumple._layout.voting import vote
from uncrumple._neighbors.exact import ExactIndex

# Distances to the nearest prototype, in its radii, between which confidence falls to nothing.
_FAMILIAR = 1.5
_FOREIGN = 3.0


class LabelTransfer:
    """Neighbours are found among the training rows' principal coordinates or, if the model has none, on the map."""

    def __init__(self, fitted: Fitted, embedding: np.ndarray, labels: Any) -> None:
        self._labels = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
        if self._labels.shape != (len(embedding),):
            raise ValueError(
                f"labels must hold one label for each of the {len(embedding):,} rows that the model was fitted to, "
                f"and has shape {self._labels.shape}."
            )
        self._codes = class_codes(self._labels)[0]
        if (self._codes < 0).all():
            raise ValueError("Every one of the labels is missing.")
        self._fitted = fitted
        self._embedding = embedding

    def votes(self, rows: Matrix) -> np.ndarray:
        """(m, 2) the winning label's code, or -1, and the confidence, for processed `rows`."""
        voters, weights, familiarity = self._voters(rows)
        codes, shares = vote(self._codes[voters], weights)
        return np.column_stack([codes, shares * familiarity])

    def decoded(self, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels and confidences. A row whose neighbours all lack a label lacks one too."""
        codes, examples = np.unique(self._codes, return_index=True)
        found = self._labels[examples[np.searchsorted(codes, votes[:, 0])]]
        if found.dtype == object and len({type(label) for label in self._labels[examples]}) == 1:
            found = found if isinstance(found[0], str) else np.array(found.tolist())
        return found, votes[:, 1].astype(np.float64)

    def _voters(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Source rows and their weights, both (m, k), and how like the training rows each row is, from 0 to 1."""
        fitted = self._fitted.map
        if isinstance(fitted, DistanceMap):
            distances, found = fitted.neighbors(rows)
            return fitted.rows[found], fitted.weights(distances), fitted.familiarity(distances, found)
        assert self._fitted.prototypes
        pca = self._fitted.pca
        familiarity = np.interp(self._fitted.prototypes.novelty(pca, rows), [_FAMILIAR, _FOREIGN], [1, 0])
        if placement := fitted.placement:
            distances, found = placement.index.query(fitted.encoder.entry(rows), placement.n_neighbors)
            return placement.rows[found], neighbor_weights(distances), familiarity
        places = fitted.encode(rows)
        found = self._on_map.nearest(places, min(N_NEIGHBORS, len(self._embedding)))
        distances = np.linalg.norm(self._embedding[found] - places[:, None], axis=2) / pca.scale
        order = np.argsort(distances, axis=1)
        return (
            np.take_along_axis(found, order, 1),
            neighbor_weights(np.take_along_axis(distances, order, 1)),
            familiarity,
        )

    @cached_property
    def _on_map(self) -> ExactIndex:
        return ExactIndex(self._embedding.astype(np.float64))
