"""A fitted map as a function, from prepared rows to places and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix, blocks, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._graph.cells import CellIndex
from uncrumple._layout.placement import Placement
from uncrumple._neural.network import Affine, Network

_GRID = 2.0**-30  # a matrix product's last bits depend on a row's position, which would part duplicates
_FITTED_ROWS = 20_000  # for the linear map


@dataclass(frozen=True, eq=False)
class FittedMap:
    """An autoencoder's two networks, or the solver's places of the training rows."""

    encoder: Network
    decoder: Network | None  # None: `placement` decodes
    placement: Placement | None = None

    @classmethod
    def of_places(cls, laid: Sample, index: CellIndex, places: np.ndarray, width: float) -> "FittedMap":
        """The rows `laid`, which are the points of `index`, have these `places` (n, d)."""
        pca = laid.pca
        places = _on_grid(places)
        some = sample_rows(len(places), _FITTED_ROWS)
        points = laid.points[some].astype(np.float64)
        gram = points.T @ points
        linear = np.linalg.solve(gram + 1e-6 * gram.trace() * np.eye(len(gram)), points.T @ places[some])
        encoder = Network(Affine.of(pca.centre, pca.axes / pca.scale), {"linear": linear}, Affine.of(0, pca.scale))
        encoded = np.concatenate([laid.points[part] @ linear for part in blocks(*laid.points.shape)])
        return cls(encoder, None, Placement.of(index, laid.rows, places, encoded, width))

    def encode(self, rows: Matrix) -> np.ndarray:
        points = self.encoder.entry(rows)
        z = self.encoder.core(points) if self.placement is None else self.placement.place(points, self.encoder.core)
        return self.encoder.exit(_on_grid(z))

    def decode(self, places: np.ndarray) -> np.ndarray:
        if self.decoder:
            return self.decoder(places)
        assert self.placement is not None
        return self.encoder.entry.inverse()(self.placement.decode(self.encoder.exit.inverse()(places)))

    def state(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder.state(),
            "decoder": self.decoder and self.decoder.state(),
            "placement": self.placement and self.placement.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FittedMap":
        decoder = state["decoder"]
        return cls(
            Network.from_state(state["encoder"]),
            decoder and Network.from_state(decoder, ends_in_sigmoid="1.linear" not in decoder),
            state["placement"] and Placement.from_state(state["placement"]),
        )


def _on_grid(z: np.ndarray) -> np.ndarray:
    return (z / _GRID).round() * _GRID
