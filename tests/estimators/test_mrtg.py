"""The paper's model and its ablations."""

import numpy as np
import pytest
import torch
from sklearn.manifold import trustworthiness
from torch import nn

from uncrumple import MRTG, datasets
from uncrumple._training.loop import Adam
from uncrumple.nn import ManifoldReconstruction

ROLL = datasets.swiss_roll(512).points


def widths(network):
    return [layer.out_features for layer in network.modules() if isinstance(layer, nn.Linear)]


@pytest.mark.parametrize(("n_features", "expected"), [(3, [2, 2]), (101, [64, 32, 16, 8, 4, 2])])
def test_networks_are_the_papers(n_features, expected):
    model = MRTG(epochs=1).fit(datasets.spheres(40, n_features=n_features).points)
    assert widths(model.encoder_) == expected
    assert widths(model.decoder_) == [*expected[-2::-1], n_features]


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({}, {"topology", "geometry"}),
        ({"reconstruct_manifold": False}, {"topology", "geometry"}),
        ({"reconstruct_manifold": False, "geometry_weight": 0}, {"topology"}),
        ({"reconstruct_manifold": False, "topology_weight": 0}, {"geometry"}),
        ({"topology_weight": 0, "geometry_weight": 0}, set()),
    ],
)
def test_each_ablation_is_a_setting(options, terms):
    model = MRTG(epochs=1, radii=(0.5, 0.1, 0.3), random_state=0, **options).fit(ROLL)
    assert set(model.history_) == {"step", "decoding", *terms}
    learnt = ~np.isclose(model.radii_, model.radii, rtol=1e-5)
    assert learnt.tolist() == [model.reconstruct_manifold] * 3
    assert np.array_equal(model.denoise(ROLL), ROLL) != model.reconstruct_manifold


def test_denoise_is_the_layer_on_the_training_points_in_their_own_units():
    X = 40 * ROLL - 7
    model, low, span = MRTG(epochs=1, radii=(0.2, 0.1, 0.1), random_state=0).fit(X), X.min(), np.ptp(X)
    expected = ManifoldReconstruction(model.radii_)(torch.tensor((X[:20] - low) / span), torch.tensor((X - low) / span))
    np.testing.assert_allclose(model.denoise(X[:20]), expected.detach() * span + low, atol=1e-4)


def test_training_reaches_a_sensible_map():
    model = MRTG(epochs=60, learning_rate=1e-2, random_state=0).fit(ROLL)
    assert trustworthiness(ROLL, model.embedding_, n_neighbors=10) > 0.85


def test_the_flat_optimiser_is_adam():
    ours, theirs = nn.Linear(3, 2), nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    flat, reference, x = Adam(ours), torch.optim.Adam(theirs.parameters(), lr=0.01), torch.tensor(ROLL).float()
    for _ in range(20):
        reference.zero_grad()
        for network in (ours, theirs):
            network(x).square().mean().backward()
        flat.step(0.01)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
