"""Time `MRTG` on the mammoth against the same recipe with torch_topological's persistence and signature loss.

    python -m benchmarks.mrtg_speed [--epochs 3] [--rounds 3] [--data FOLDER]

The peer is not a dependency: `pip install torch_topological`. That library has no reconstruction layer or distortion
measure, so the peer takes the plain torch modules of `uncrumple.nn`.
Times are CPU seconds on one thread, the sides taking turns after a warm-up.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch_topological.nn as topological
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from uncrumple import MRTG, datasets
from uncrumple.nn import ManifoldReconstruction, RelaxedDistortion, SignatureLoss

WEIGHT = 0.5  # of both regularisers on the mammoth


def peer_signature(source: Tensor, embedding: Tensor) -> Tensor:
    rips, loss = topological.VietorisRipsComplex(dim=1), topological.SignatureLoss(p=2, dimensions=[0, 1])
    return loss((source, rips(source)), (embedding, rips(embedding)))


def fit_peer(points: np.ndarray, epochs: int) -> None:
    torch.manual_seed(0)
    data = torch.tensor((points - points.min()) / np.ptp(points), dtype=torch.float32)
    layer, distortion = ManifoldReconstruction(), RelaxedDistortion(bare_ratio=True, mixup=True)
    encoder = nn.Sequential(nn.Linear(3, 2), nn.GELU(), nn.Linear(2, 2))
    decoder = nn.Sequential(nn.Linear(2, 2), nn.GELU(), nn.Linear(2, 3), nn.Sigmoid())
    optimiser = torch.optim.Adam(nn.ModuleList([layer, encoder, decoder]).parameters(), lr=1e-3)
    for _ in range(epochs):
        for x in data[torch.randperm(len(data))].split(128):
            manifold = layer(x)
            z = encoder(manifold)
            regularisers = peer_signature(manifold, z) + distortion(encoder, manifold)
            optimiser.zero_grad()
            (nn.functional.mse_loss(decoder(z), x) + WEIGHT * regularisers).backward()
            optimiser.step()


def fit_ours(points: np.ndarray, epochs: int) -> None:
    weights = {"topology_weight": WEIGHT, "geometry_weight": WEIGHT}
    MRTG(**weights, epochs=epochs, device="cpu", n_jobs=1, random_state=0).fit(points)


def cpu_seconds(fit: Callable[[np.ndarray, int], None], points: np.ndarray, epochs: int) -> float:
    start = time.process_time()
    fit(points, epochs)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, help="the folder with mammoth_3d.json, which is otherwise downloaded")
    options = parser.parse_args()
    torch.set_num_threads(1)
    points = datasets.mammoth(folder=options.data).points

    batch = torch.tensor(points[:: len(points) // 128], dtype=torch.float32)
    signature = SignatureLoss(normalize=True, squared=False, lifetimes=True)
    # The two differ a little: the peer drops the sign of a loop's lifetime in the other cloud.
    losses = [loss(batch, batch[:, 1:]).item() for loss in (signature, peer_signature)]
    print("Signature loss of one batch: ours {:.6f}, the peer's {:.6f}".format(*losses))

    with threadpool_limits(1):
        for fit in (fit_ours, fit_peer):
            fit(points[:256], 1)
        rounds = [
            [cpu_seconds(fit, points, options.epochs) for fit in (fit_ours, fit_peer)] for _ in range(options.rounds)
        ]
    for ours, peer in rounds:
        print(f"{options.epochs} epochs: MRTG {ours:.2f} s, peer {peer:.2f} s, ratio {peer / ours:.1f}")


if __name__ == "__main__":
    main()
