"""The map of ``refine=False``: an autoencoder, trained on a sample of the rows."""

import numpy as np

from uncrumple._arrays.pca import Affine, Sample
from uncrumple._arrays.rows import squares
from uncrumple._arrays.tensors import plain_torch, resolve_device
from uncrumple._denoise.manifold import Manifold
from uncrumple._estimators.options import Options
from uncrumple.nn._autoencoder import Autoencoder, TrainingOptions
from uncrumple.nn._batches import TrainingTargets
from uncrumple.nn._trained import Layers, Network, NetworkMap


def autoencoder_map(
    options: Options, sample: Sample, manifold: Manifold, rng: np.random.Generator
) -> tuple[NetworkMap, dict[str, np.ndarray]]:
    """The map of `sample`, and the history of its training."""
    n_threads = options.n_threads
    targets = TrainingTargets.of(
        sample.points,
        manifold.project(sample.points, sample.residual, n_threads),
        rng,
        smoothness=manifold.smoothness,
        unroll=options.unroll,
        n_neighbors=options.n_neighbors or 60,
        find_loops=options.homology_dim > 0 and options.topology_weight > 0,
        n_threads=n_threads,
    )
    n_steps = options.max_steps or min(1200 if manifold.dim <= 3 else 2000, 400 + len(sample.points) // 2)
    pca = sample.pca
    with plain_torch():
        training = TrainingOptions(
            n_components=options.n_components,
            intrinsic_dim=manifold.dim,
            n_steps=n_steps,
            batch_size=options.batch_size or 256,
            locality=options.locality,
            unroll=options.unroll,
            homology_dim=options.homology_dim,
            topology_weight=options.topology_weight,
            geometry_weight=options.geometry_weight,
            decoder_weight=options.decoder_weight,
            device=resolve_device(options.device),
            n_threads=n_threads,
            verbose=options.verbose,
        )
        autoencoder = Autoencoder(targets, training, rng)
        history = autoencoder.train()
        layers = Layers.of(autoencoder.encoder)
        z = layers(sample.points)
        autoencoder.fit_decoder(z, 1 + n_steps // 4)

    encoder = Network(pca.as_affine(), layers, Affine.of(z.mean(0), pca.scale * _best_scale(z, targets.reference, rng)))
    decoder = Network(encoder.exit.inverse(), Layers.of(autoencoder.decoder), encoder.entry.inverse())
    return NetworkMap(encoder, decoder), history


def _best_scale(z: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> float:
    """The factor that brings the distances of the map `z` closest to those of `points`."""
    starts, ends = rng.integers(len(points), size=(2, 20_000))
    ours, theirs = (np.sqrt(squares(p[starts] - p[ends])) for p in (z, points))
    return float(ours @ theirs / (ours @ ours)) if ours.any() and theirs.any() else 1.0
