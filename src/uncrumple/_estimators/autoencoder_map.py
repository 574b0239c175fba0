"""The map of ``refine=False``: an autoencoder, trained on a sample of the rows."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.tensors import plain_torch, resolve_device
from uncrumple._denoise.denoising import Manifold
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._estimators.options import unless_auto
from uncrumple.nn._autoencoder import Autoencoder, TrainingOptions
from uncrumple.nn._targets import Targets
from uncrumple.nn._trained import Affine, Network

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple


def autoencoder_map(
    options: "Uncrumple", sample: Sample, manifold: Manifold, rng: np.random.Generator, n_threads: int
) -> tuple[FittedMap, dict[str, np.ndarray]]:
    """The map of `sample`, and the history of its training."""
    targets = Targets.of(
        sample.points,
        manifold.project(sample.points, sample.residual, n_threads),
        rng,
        smoothness=manifold.smoothness,
        unroll=options.unroll,
        n_neighbors=unless_auto(options.n_neighbors) or 60,
        find_loops=options.homology_dim > 0 and options.topology_weight > 0,
        n_threads=n_threads,
    )
    n_steps = unless_auto(options.max_steps) or min(1200 if manifold.dim <= 3 else 2000, 400 + len(sample.points) // 2)
    pca = sample.pca
    with plain_torch():
        training = TrainingOptions(
            n_components=options.n_components,
            intrinsic_dim=manifold.dim,
            n_steps=n_steps,
            batch_size=unless_auto(options.batch_size) or 256,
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
        encoder = Network.of(Affine.of(pca.centre, pca.axes / pca.scale), autoencoder.encoder, Affine.of(0, 1))
        z = encoder.core(sample.points)
        autoencoder.fit_decoder(z, 1 + n_steps // 4)

    encoder = replace(encoder, exit=Affine.of(z.mean(0), pca.scale * _best_scale(z, targets.reference, rng)))
    return FittedMap(encoder, Network.of(encoder.exit.inverse(), autoencoder.decoder, encoder.entry.inverse())), history


def _best_scale(z: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> float:
    """The factor that brings the distances of the map `z` closest to those of `points`."""
    starts, ends = rng.integers(len(points), size=(2, 20_000))
    ours, theirs = (np.sqrt(squares(p[starts] - p[ends])) for p in (z, points))
    return float(ours @ theirs / (ours @ ours)) if ours.any() and theirs.any() else 1.0
