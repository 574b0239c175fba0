import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.func import functional_call

from uncrumple import datasets
from uncrumple.nn import ManifoldReconstruction

RADII = (0.6, 0.3, 0.5)


def literal(x, reference, r0, r1, r2, k):
    """Equations 4 and 5 for one point."""
    alpha = np.array([max(1 - np.sum((x - p) ** 2) / r0**2, 0) ** k for p in reference])
    if not alpha.any() or np.linalg.norm(direction := alpha @ reference / alpha.sum() - x) < 1e-14:
        return x
    projector, beta = np.outer(direction, direction) / (direction @ direction), []
    for p in reference:
        u = projector @ (p - x)
        along, across = np.linalg.norm(u), np.linalg.norm(p - x - u)
        w_u = 1 if along <= r2 / 2 else (1 - ((2 * along - r2) / r2) ** 2) ** k if along < r2 else 0
        beta.append(w_u * ((1 - across**2 / r1**2) ** k if across <= r1 else 0))
    return np.array(beta) @ reference / sum(beta) if any(beta) else x


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-4)])
@pytest.mark.parametrize("from_batch", [True, False])
@pytest.mark.parametrize("k", [2, 3])
def test_matches_the_equations(dtype, tolerance, from_batch, k):
    points = datasets.circle(60, n_features=3, noise=0.1).points
    reference = points if from_batch else datasets.circle(90, n_features=3, noise=0.1).points
    layer = ManifoldReconstruction(RADII, smoothness=k)
    result = layer(torch.tensor(points, dtype=dtype), None if from_batch else torch.tensor(reference, dtype=dtype))
    assert result.dtype == dtype
    np.testing.assert_allclose(result.detach(), [literal(x, reference, *RADII, k) for x in points], atol=tolerance)


def test_gradients_for_points_and_radii():
    layer = ManifoldReconstruction((0.9, 0.5, 0.7)).double()
    points = torch.tensor(datasets.circle(16, noise=0.1).points, requires_grad=True)
    assert gradcheck(lambda x, r: functional_call(layer, {"log_radii": r}, (x,)), (points, layer.log_radii))


@pytest.mark.parametrize(
    ("points", "reference"),
    [
        ([[0.0, 0.0], [9.0, 9.0]], None),  # alone in its ball
        ([[1.0, 2.0]] * 3, None),  # duplicates
        ([[0.0, 0.0]], [[5.0, 5.0], [6.0, 5.0]]),  # an empty ball
        ([[0.0, 0.0]], [[0.1, 0.4], [0.1, -0.4]]),  # an empty cylinder
    ],
)
def test_a_point_with_nowhere_to_go_stays_with_finite_gradients(points, reference):
    layer, x = ManifoldReconstruction(RADII), torch.tensor(points, requires_grad=True)
    result = layer(x, reference and torch.tensor(reference))
    result.sum().backward()
    assert torch.equal(result, x)
    assert x.grad.isfinite().all()
    assert layer.log_radii.grad.isfinite().all()


def test_radii_stay_positive_under_any_push():
    layer = ManifoldReconstruction(RADII)
    layer.radii.sum().backward()
    torch.optim.SGD(layer.parameters(), lr=50).step()
    assert (layer.radii > 0).all()
    with pytest.raises(ValueError, match="positive"):
        ManifoldReconstruction((1, 0, 1))


def test_nothing_as_large_as_n_by_n_by_d_is_kept():
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        ManifoldReconstruction()(torch.ones(50, 40, requires_grad=True))
    assert max(sizes) == 50 * 50


def test_follows_its_input_to_another_device():
    assert ManifoldReconstruction().to("meta")(torch.empty(5, 3, device="meta")).device.type == "meta"
