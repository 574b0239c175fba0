"""The paper's model and its ablations."""

import numpy as np
import pytest
import torch
from sklearn.manifold import trustworthiness
from torch import nn

from uncrumple import MRTG, datasets
from uncrumple.nn import ManifoldReconstruction, RelaxedDistortion, SignatureLoss
from uncrumple.nn._distortion import fused_distortion
from uncrumple.nn._loop import Adam
from uncrumple.nn._networks import dense_layers
from uncrumple.nn._reconstruction import fused_reconstruction
from uncrumple.nn._signature import fused_signature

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


@pytest.mark.slow
def test_training_reaches_a_sensible_map():
    model = MRTG(epochs=60, learning_rate=1e-2, random_state=0).fit(ROLL)
    assert trustworthiness(ROLL, model.embedding_, n_neighbors=10) > 0.85


@pytest.mark.slow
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


def batch(n, n_features=3):
    points = torch.tensor(datasets.torus(n, n_features=n_features).points / 3).float()
    points[-1] = points[0]
    return points


def assert_same_value_and_gradients(fused, plain, inputs):
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=1e-5)
    direction = torch.rand(fused.shape, generator=torch.Generator().manual_seed(0))
    found, expected = (torch.autograd.grad(value, inputs, direction) for value in (fused, plain))
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("n", [1, 2, 90])
@pytest.mark.parametrize("smoothness", [1, 3])
@pytest.mark.parametrize("radii", [(1.0, 0.03, 1.0), (0.3, 0.15, 0.2), (0.05, 0.3, 0.3)])
def test_the_layers_kernel_equals_the_module(radii, smoothness, n):
    layer, x = ManifoldReconstruction(radii, smoothness=smoothness), batch(n, 4)
    assert_same_value_and_gradients(fused_reconstruction(layer, x), layer(x.double()).float(), layer.log_radii)


@pytest.mark.parametrize("n", [1, 2, 90])
@pytest.mark.parametrize("scale", [0.0, 5.0])
def test_the_signature_kernel_equals_the_module(scale, n):
    x = batch(n)
    clouds = (scale * x[:, :2]).requires_grad_(), x.requires_grad_()
    plain = SignatureLoss(normalize=True, squared=False, lifetimes=True)
    assert_same_value_and_gradients(fused_signature(*clouds), plain(*clouds), clouds)


@pytest.mark.parametrize("sizes", [(3, 2, 2), (6, 5, 3), (3, 4, 1)])
def test_the_distortion_kernel_equals_the_module(sizes):
    encoder, x = dense_layers(sizes, [nn.GELU()], torch.Generator()), (5 * batch(40, sizes[0])).requires_grad_()
    fused = fused_distortion(encoder, x, torch.Generator())
    plain = RelaxedDistortion(bare_ratio=True, mixup=True)(encoder, x, generator=torch.Generator())
    assert_same_value_and_gradients(fused, plain, [x, *encoder.parameters()][:-1])


@pytest.mark.parametrize("n_features", [16, 17])
def test_each_side_of_the_kernels_limit_trains_alike(n_features, monkeypatch):
    X, model = batch(200, n_features).numpy(), MRTG(hidden_layers=[4], epochs=3, random_state=0)
    usual = model.fit_transform(X)
    monkeypatch.setattr("uncrumple.nn._paper_recipe.FUSED_COLUMNS", 0 if n_features == 16 else 17)
    np.testing.assert_allclose(model.fit_transform(X), usual, atol=1e-4)


def test_divergence_is_named():
    with pytest.raises(ValueError, match="diverged"):
        MRTG(epochs=60, learning_rate=1e30, random_state=0).fit(ROLL)


def test_denoise_is_the_papers_layer():
    X = datasets.torus(200).points
    model = MRTG(epochs=1, radii=(0.3, 0.1, 0.3), random_state=0).fit(X)
    layer = ManifoldReconstruction().double()
    layer.log_radii.data = torch.tensor(np.log(model.radii_ * np.ptp(X)))
    rows = np.vstack([X[:50] + 0.01, [[50, 0, 0]]])
    np.testing.assert_allclose(model.denoise(rows), layer(torch.tensor(rows), torch.tensor(X)).detach(), atol=1e-10)
