"""`encoder_` and `decoder_`: a fitted model's arrays as torch modules, built on first use."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._arrays.pca import Affine
from uncrumple._arrays.tensors import plain_torch
from uncrumple._layout.frame import ROOM
from uncrumple._layout.placement import FAMILIAR, FOREIGN, ROUNDS, SOFTENING, Function, NeighborMap
from uncrumple._neighbors.cells import CellIndex
from uncrumple.nn._networks import AffineModule, LinearPlusNetwork, gelu_network
from uncrumple.nn._trained import Layers, Network, NetworkMap

_DISTANCES = 1 << 24  # held at once, outside an exported graph


def as_encoder(fitted: NetworkMap | NeighborMap) -> nn.Sequential:
    """Three stages in float64: into the map's own units, the network or the placement, and back to the data's."""
    with plain_torch():
        if isinstance(fitted, NetworkMap):
            return _network(fitted.encoder)
        assert fitted.coordinates
        return _between(fitted.coordinates.pca.as_affine(), PlacementModule(fitted), fitted.coordinates.exit)


def as_decoder(fitted: NetworkMap | NeighborMap) -> nn.Sequential:
    """The same three stages, from the map back to the rows."""
    with plain_torch():
        if isinstance(fitted.decoder, Network):
            return _network(fitted.decoder)
        assert isinstance(fitted, NeighborMap) and fitted.coordinates
        own = fitted.coordinates
        return _between(own.exit.inverse(), DecodingModule(fitted), own.pca.as_affine().inverse())


def _network(network: Network) -> nn.Sequential:
    return _between(network.entry, _core(network.layers), network.exit)


def _between(entry: Affine, middle: nn.Module, exit: Affine) -> nn.Sequential:
    first, last = (AffineModule(stage.before, stage.matrix, stage.after) for stage in (entry, exit))
    return nn.Sequential(first, middle, last).requires_grad_(False).eval()


def _core(trained: Function) -> nn.Module:
    if not isinstance(trained, Layers):
        assert isinstance(trained, Affine)
        return AffineModule(trained.before, trained.matrix, trained.after)
    sizes = [trained.layers[0][0].shape[1], *(len(bias) for _, bias in trained.layers)]
    core: nn.Module
    if trained.is_residual:
        core = LinearPlusNetwork(sizes, torch.Generator())
    else:
        core = gelu_network(sizes, torch.Generator(), ends_in_sigmoid=trained.ends_in_sigmoid)
    core.double().load_state_dict({name: torch.tensor(value) for name, value in trained.weights.items()})
    return core


class DecodingModule(nn.Module):
    """`NeighborMap.decode` in torch."""

    points: Tensor
    places: Tensor

    def __init__(self, fitted: NeighborMap) -> None:
        super().__init__()
        self.n_neighbors = fitted.n_neighbors
        self.register_buffer("points", torch.tensor(fitted.held_rows()))
        self.register_buffer("places", torch.tensor(fitted.embedding))

    def forward(self, z: Tensor) -> Tensor:
        return _in_blocks(self._decode, z, len(self.places))

    def _decode(self, z: Tensor) -> Tensor:
        scores = _squares(self.places) - 2 * z.detach() @ self.places.T
        found = scores.topk(self.n_neighbors, dim=1, largest=False).indices
        gaps = _squares(self.places[found] - z[:, None])
        weights = ((1 - gaps / (gaps.amax(1, keepdim=True) + SOFTENING**2)) ** 2 + SOFTENING)[:, :, None]
        return (weights * self.points[found]).sum(1) / weights.sum(1)


class PlacementModule(nn.Module):
    """`NeighborMap.encode` in torch. It measures the distance to every training row, and masks unprobed cells."""

    points: Tensor
    widths: Tensor
    cells: Tensor
    centres: Tensor
    places: Tensor
    encoded: Tensor

    def __init__(self, fitted: NeighborMap) -> None:
        super().__init__()
        index, own = fitted.index, fitted.coordinates
        assert isinstance(index, CellIndex) and own
        self.network = _core(own.encoder)
        self.n_neighbors = fitted.n_neighbors
        self.n_probes = index.n_probes
        self.encoder_share = own.encoder_share
        self.width = fitted.width
        self.radius = own.radius
        self.is_widened = index.is_widened
        self.register_buffer("widths", torch.tensor(index.widths) if self.is_widened else None)
        self.register_buffer("points", torch.tensor(index.points))
        self.register_buffer("cells", torch.tensor(np.repeat(np.arange(len(index.centres)), np.diff(index.starts))))
        self.register_buffer("centres", torch.tensor(index.centres))
        self.register_buffer("places", torch.tensor(fitted.embedding))
        self.register_buffer("encoded", torch.tensor(own.encoded))

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling() or torch.onnx.is_in_onnx_export():
            return self._place(x)
        return _in_blocks(self._place, x, len(self.points))

    def _place(self, x: Tensor) -> Tensor:
        x = x.float().to(x.dtype)
        points = self.points.to(x.dtype)
        if self.is_widened:  # an older training row is compared on the axes that it has, and the widest match wins
            # It is (W, n), as older onnxruntimes have no product with a transposed float64 matrix.
            has = (torch.arange(points.shape[1])[:, None] < self.widths).to(x.dtype)
            scores = _squares(points) - 2 * x @ points.T + (x * x) @ has
            best = (scores - SOFTENING * self.widths.to(x.dtype)).argmin(1)
            x = torch.where(_squares(points[best] - x * has[:, best].T)[:, None] == 0, points[best], x)
        found = self._nearest(x.detach(), points)
        near = points[found]
        gaps = _squares(near - x[:, None])
        distances = gaps.clamp(min=SOFTENING**2).sqrt()
        nearness = distances[:, :1] / distances
        weights = (nearness - nearness[:, -1:]) ** 2 + SOFTENING**2

        strangeness = _mean(gaps) / (2 * _mean(_squares(near - _mean(near)[:, None])) + SOFTENING)
        foreignness = ((strangeness - FAMILIAR) / (FOREIGN - FAMILIAR)).clamp(0, 1)
        shares = self.encoder_share + (1 - self.encoder_share) * foreignness
        encoded = self.network(x.to(next(self.network.buffers()).dtype)).to(x.dtype)
        proposals = (self.places[found] + shares[:, None, None] * (encoded[:, None] - self.encoded[found])) / self.width

        support = (weights[:, None] / (1 + _squares(proposals[:, :, None] - proposals[:, None]))).sum(2)
        best = support.topk(1, dim=1).indices
        mode = proposals.gather(1, best[:, :, None].expand(-1, -1, proposals.shape[2]))
        for _ in range(ROUNDS):
            pulls = (weights / (1 + _squares(proposals - mode)))[:, :, None]
            mode = (pulls * proposals).sum(1, keepdim=True) / pulls.sum(1, keepdim=True)
        places = self.width * mode[:, 0]
        if self.radius is None:
            return places
        excess = (_squares(places)[:, None].clamp(min=SOFTENING**2).sqrt() / self.radius - 1).clamp(min=0)
        return places * (1 + ROOM * excess / (ROOM + excess)) / (1 + excess)

    def _nearest(self, x: Tensor, points: Tensor) -> Tensor:
        scores = _squares(points) - 2 * x @ points.T
        if self.n_probes < len(self.centres):
            cell_scores = _squares(self.centres) - 2 * x @ self.centres.T
            last = cell_scores.topk(self.n_probes, dim=1, largest=False).values[:, -1:]
            scores = scores.masked_fill((cell_scores > last)[:, self.cells], torch.inf)
        return scores.topk(self.n_neighbors, dim=1, largest=False).indices


def _in_blocks(function: Callable[[Tensor], Tensor], x: Tensor, n_searched: int) -> Tensor:
    blocks = x.reshape(-1, x.shape[-1]).split(max(1, _DISTANCES // n_searched))
    result = torch.cat([function(block) for block in blocks])
    return result.reshape(*x.shape[:-1], result.shape[1])


def _squares(vectors: Tensor) -> Tensor:
    return (vectors * vectors).sum(-1)


def _mean(values: Tensor) -> Tensor:
    return values.sum(1) / values.shape[1]
