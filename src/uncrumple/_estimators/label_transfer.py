"""Judging new rows by the training rows: their labels, and how like those they are."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix, squares
from uncrumple._arrays.sources import computed
from uncrumple._arrays.threads import serial_blas
from uncrumple._data.data import Data
from uncrumple._data.grouping import rows_by_group
from uncrumple._data.labels import class_codes
from uncrumple._data.signal import Signal
from uncrumple._estimators.fit import Fitted
from uncrumple._layout.placement import SOFTENING, NeighborMap, neighbor_weights
from uncrumple._neighbors.index import N_NEIGHBORS, ExactIndex

# Between these, a row goes from familiar to foreign: its distance to the nearest prototype in that one's radii,
_RADII = 1.5, 3.0
_SPACINGS = 1.2, 2.0  # or with no coordinates, its distance to its neighbours over theirs to their own


def likeness(fitted: Fitted, rows: Matrix) -> np.ndarray:
    """(m,) minus the distance to the nearest prototype or, with no coordinates, to the nearest training rows."""
    if fitted.prototypes:
        return -fitted.pca.scale * fitted.prototypes.distances(fitted.pca, rows)[0]
    assert isinstance(fitted.map, NeighborMap)
    return -_finite_means(fitted.map.neighbors(rows)[0])


def unexplained(data: Data, signal: Signal, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """How foreign each row is to the `signal`, from 0 to 1, and the squared length that makes it so.

    A row is foreign by what it shares with other rows of `data`, and not with its whole batch.
    """
    with serial_blas():
        missed = signal.missed_axes(data.sample_before(signal), n_threads)
        work, shape = partial(signal.along, missed), (missed.shape[1] + 1,)
        found = computed(data.before(signal).map_blocks(work, shape, np.float64, n_threads))
    scores, levels = found[:, :-1], found[:, -1]
    if data.grouping.batches is not None:
        for own in rows_by_group(data.grouping.batches):
            # The least shift that most rows have. The median would be the new kind's, if that is most of the batch.
            scores[own] -= np.clip(0, *np.quantile(scores[own], [0.2, 0.8], axis=0))
    return signal.foreignness(scores, levels), squares(scores)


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
        codes, shares = _vote(self._codes[voters], weights)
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
        fitted, own = self._fitted, self._fitted.map
        if isinstance(own, NeighborMap):
            distances, found, weights = own.neighbors(rows)
            voters = own.rows[found]
        else:
            distances, voters = self._on_map.query(own.encode(rows), min(N_NEIGHBORS, len(self._embedding)))
            weights = neighbor_weights(distances / fitted.pca.scale)
        if fitted.prototypes:
            return voters, weights, np.interp(fitted.prototypes.novelty(fitted.pca, rows), _RADII, [1, 0])
        assert isinstance(own, NeighborMap)
        ratios = _finite_means(distances) / (own.spacing[found].mean(1) + SOFTENING**2)
        return voters, weights, np.interp(ratios, _SPACINGS, [1, 0])

    @cached_property
    def _on_map(self) -> ExactIndex:
        return ExactIndex(self._embedding.astype(np.float64))


def _finite_means(distances: np.ndarray) -> np.ndarray:
    """A graph's new node may have fewer edges than it has neighbours."""
    return np.ma.masked_invalid(distances).mean(1).data


def _vote(codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The winning code (m,) among each row's neighbours (m, k), and its share (m,) of their weight.

    A neighbour with the code -1 has no label and abstains. Where all do, the result is -1 with a share of 0.
    """
    weights = np.where(codes >= 0, weights, 0)
    tallies = np.einsum("mjk,mk->mj", codes[:, :, None] == codes[:, None], weights)
    winners = np.where(codes >= 0, tallies, -1).argmax(1)[:, None]
    shares = np.take_along_axis(tallies, winners, 1)[:, 0] / np.maximum(weights.sum(1), np.finfo(float).tiny)
    return np.take_along_axis(codes, winners, 1)[:, 0], shares
