"""A fitted map as a function, from prepared rows to places and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, blocks, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._layout.placement import Placement, rounded
from uncrumple._neighbors.cells import CellIndex
from uncrumple.nn._trained import Affine, Network

_GRID = 2.0**-30  # a matrix product's last bits depend on a row's position, which would part duplicates
_FITTED_ROWS = 20_000  # for the linear map


@dataclass(frozen=True, eq=False)
class FittedMap:
    """An autoencoder's two networks, or the solver's places of the training rows."""

    encoder: Network
    decoder: Network | None  # None: `placement` decodes
    placement: Placement | None = None

    @classmethod
    def of_places(
        cls, laid: Sample, index: CellIndex, places: np.ndarray, width: float, n_shared_axes: int | None = None
    ) -> "FittedMap":
        """The rows `laid`, which are the points of `index`, have these `places` (n, d)."""
        pca = laid.pca
        places = _on_grid(places)
        some = sample_rows(len(places), _FITTED_ROWS)
        points = laid.points[some].astype(np.float64)
        gram = points.T @ points
        linear = np.linalg.solve(gram + 1e-6 * gram.trace() * np.eye(len(gram)), points.T @ places[some])
        encoder = Network(Affine.of(pca.centre, pca.axes / pca.scale), {"linear": linear}, Affine.of(0, pca.scale))
        encoded = np.concatenate([laid.points[part] @ linear for part in blocks(*laid.points.shape)])
        return cls(encoder, None, Placement.of(index, laid.rows, places, encoded, width, n_shared_axes or len(linear)))

    def encode(self, rows: Matrix) -> np.ndarray:
        points = self.encoder.entry(rows)
        z = self.encoder.core(points) if self.placement is None else self.placement.place(points, self.encoder.core)
        return self.encoder.exit(_on_grid(z))

    def pca(self, scale: float) -> PrincipalComponents:
        """The coordinates that the encoder works in, given their `scale`."""
        return PrincipalComponents(self.encoder.entry.before, scale * self.encoder.entry.matrix, scale)

    def laid_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the rows that the solver laid out, and their places."""
        assert self.placement is not None
        return self.placement.rows, self.encoder.exit(_on_grid(self.placement.places))

    def places_and_copies(self, rows: Matrix) -> np.ndarray:
        """(m, d + 1) `encode`, and then 1 for a training row and 0 for any other."""
        assert self.placement is not None
        return np.column_stack([self.encode(rows), self.placement.copies(rounded(self.encoder.entry(rows))) >= 0])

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
