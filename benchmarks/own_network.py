"""Train an autoencoder of images with each of the paper's parts, and print what that buys on held-out images."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from torch import Tensor, nn

from benchmarks.paper.data import Folders, load, real_sets
from benchmarks.tables import Row, print_tables
from uncrumple import metrics
from uncrumple.nn import ManifoldReconstruction, RelaxedDistortion, SignatureLoss

STEPS = 1000
BOTH = {"topology": 0.1, "geometry": 0.03}
SETTINGS = {
    "Decoding alone": {},
    "With topology": {"topology": BOTH["topology"]},
    "With geometry": {"geometry": BOTH["geometry"]},
    "With both": BOTH,
    "Both, and the layer": BOTH | {"has_layer": True},
    "Both, as the equations": BOTH | {"relative": False},
    "Batches of 32, decoding alone": {"batch_size": 32},
    "Batches of 32, both": BOTH | {"batch_size": 32},
    "Batches of 512, decoding alone": {"batch_size": 512},
    "Batches of 512, both": BOTH | {"batch_size": 512},
}
SCORES = ("accuracy", "decoding", "spearman", "distortion")


def network(*sizes: int) -> nn.Module:
    first, second, last = map(nn.Linear, sizes, sizes[1:])
    return nn.Sequential(first, nn.SiLU(), second, nn.SiLU(), last)


def decoding_error(decoded: Tensor, images: Tensor) -> Tensor:
    return nn.functional.mse_loss(decoded, images) / images.var(0).mean()


def trained(
    images: Tensor,
    inputs: Tensor,
    topology: float = 0,
    geometry: float = 0,
    relative: bool = True,
    batch_size: int = 128,
    steps: int = STEPS,
) -> tuple[nn.Module, nn.Module]:
    sizes = images.shape[1], 128, 64, 2
    encoder, decoder = network(*sizes), network(*sizes[::-1])
    signature, distortion = SignatureLoss(relative=relative), RelaxedDistortion(relative=relative)
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3, fused=True)
    for _ in range(steps):
        rows = torch.randperm(len(images))[:batch_size]
        z = encoder(x := inputs[rows])
        loss = decoding_error(decoder(z), images[rows])
        if topology:
            loss = loss + topology * signature(x, z)
        if geometry:
            loss = loss + geometry * distortion(encoder, x)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return encoder, decoder


@torch.no_grad()
def moved(images: Tensor, seen: Tensor) -> Tensor:
    """By the paper's layer. Images have no known noise, so its radii follow the distance to the tenth neighbour."""
    reach = np.median(NearestNeighbors(n_neighbors=10).fit(seen).kneighbors()[0][:, -1])
    return ManifoldReconstruction(reach * np.array([1.5, 1, 1.5]))(images, seen)


def measure(points: np.ndarray, labels: np.ndarray, seed: int, has_layer: bool = False, **setting) -> list[float]:
    torch.manual_seed(seed)
    order, n_seen = np.random.default_rng(seed).permutation(len(points)), len(points) * 4 // 5
    images, labels = torch.tensor((points[order] - points.mean(0)) / points.max(), dtype=torch.float32), labels[order]
    inputs = moved(images, images[:n_seen]) if has_layer else images
    encoder, decoder = trained(images[:n_seen], inputs[:n_seen], **setting)
    with torch.no_grad():
        seen, unseen = encoder(inputs[:n_seen]), encoder(inputs[n_seen:])
        return [
            KNeighborsClassifier(10).fit(seen, labels[:n_seen]).score(unseen, labels[n_seen:]),
            decoding_error(decoder(unseen), images[n_seen:]).item(),
            metrics.distance_spearman(images[n_seen:], unseen),
            RelaxedDistortion(relative=True)(encoder, inputs[n_seen:]).item(),
        ]


def table(folder: Path | None, seeds: int) -> Iterator[Row]:
    sets = {"digits": load_digits(return_X_y=True)}
    for data in real_sets(folder):
        if data.name in ("MNIST", "COIL-20"):
            cloud = load(data, Folders(real=folder))
            sets[data.name] = cloud.points, cloud.labels
    for label, setting in SETTINGS.items():
        row = {" / ".join(SCORES): label}
        for name, (points, labels) in sets.items():
            scores = np.mean([measure(points, labels, seed, **setting) for seed in range(seeds)], axis=0)
            row[name] = " / ".join(f"{score:.2f}" for score in scores)
        yield row


@click.command(help=__doc__)
@click.option("--real", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The real data's folder.")
@click.option("--seeds", default=3)
def main(real: Path | None, seeds: int) -> None:
    print_tables(table(real, seeds))


if __name__ == "__main__":
    main()
