import gudhi
import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from torch.autograd import gradcheck
from torch.utils._python_dispatch import TorchDispatchMode

from uncrumple import datasets
from uncrumple.nn import ManifoldReconstruction, RelaxedDistortion, SignatureLoss
from uncrumple.nn._pairwise import neighbor_loss, plain_neighbor_loss, plain_stress, stress
from uncrumple.nn._signature import edge_lengths


def clouds(n=30):
    source = datasets.sphere(n).points
    return source, source * [1.5, 1, 0.7] + np.random.default_rng(1).normal(0, 0.1, source.shape)


def literal_signature(source, embedding, max_dim, relative=False, normalize=False, squared=True, lifetimes=False):
    """Equations 6 to 8, with GUDHI's pairings."""
    matrices = [squareform(d / (d.max() if normalize else 1)) for d in (pdist(source), pdist(embedding))]
    both, vectors = np.stack(matrices, 2), []
    for matrix in matrices:
        tree = gudhi.RipsComplex(distance_matrix=matrix).create_simplex_tree(max_dim + 1)
        tree.compute_persistence(homology_coeff_field=2)
        merges, higher, *_ = tree.flag_persistence_generators()
        vectors.append(both[merges[:, 1], merges[:, 2]])
        for pairs in higher:
            births, deaths = both[pairs[:, 0], pairs[:, 1]], both[pairs[:, 2], pairs[:, 3]]
            vectors.append(deaths - births if lifetimes else np.r_[births, deaths])
    if relative:
        first, second = np.vstack(vectors).T
        return np.linalg.lstsq(second[:, None], first, rcond=None)[1][0] / (first @ first)
    return sum(np.linalg.norm(np.diff(vector)) ** (2 if squared else 1) / 2 for vector in vectors)


PUBLISHED = {"normalize": True, "squared": False, "lifetimes": True}
FORMS = [{}, PUBLISHED, {"relative": True}, {"relative": True, "lifetimes": True}]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("options", FORMS)
@pytest.mark.parametrize("max_dim", [0, 1, 2])
def test_signature_matches_the_equations(max_dim, options, dtype):
    loss = SignatureLoss(max_dim, **options)(*(torch.tensor(cloud, dtype=dtype) for cloud in clouds()))
    assert loss.dtype == dtype
    assert loss.item() == pytest.approx(literal_signature(*clouds(), max_dim, **options), rel=1e-4)


@pytest.mark.parametrize("options", FORMS)
def test_signature_gradients(options):
    assert gradcheck(SignatureLoss(**options), [torch.tensor(cloud, requires_grad=True) for cloud in clouds(12)])


@pytest.mark.parametrize("options", FORMS)
@pytest.mark.parametrize("n", [1, 2, 10])
def test_signature_of_a_collapsed_map_has_finite_gradients(n, options):
    z = torch.zeros(n, 2, requires_grad=True)
    SignatureLoss(**options)(torch.tensor(clouds(n)[0]).float(), z).backward()
    assert z.grad.isfinite().all()


def bent(weights):
    return lambda x: torch.tanh(x @ weights) + (x[:, :2] ** 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_distortion_matches_the_eigenvalue_form_of_the_equation(dtype):
    rng = np.random.default_rng(0)
    encoder, points = bent(torch.tensor(rng.normal(size=(4, 2)), dtype=dtype)), torch.tensor(rng.normal(size=(9, 4)))
    jacobians = [torch.autograd.functional.jacobian(encoder, p[None].to(dtype)).reshape(2, 4).numpy() for p in points]
    eigenvalues = np.array([np.linalg.eigvalsh(j.T @ j) for j in jacobians])
    expected = ((eigenvalues / eigenvalues.mean() - 1) ** 2).sum(1).mean()
    assert RelaxedDistortion()(encoder, points.to(dtype)).item() == pytest.approx(expected, rel=1e-4)
    bare = RelaxedDistortion(bare_ratio=True)(encoder, points.to(dtype)).item()
    assert 16 * bare - 4 == pytest.approx(expected, rel=1e-4)
    stretches = eigenvalues[:, 2:]
    relative = RelaxedDistortion(relative=True)(encoder, points.to(dtype)).item()
    assert relative == pytest.approx(stretches.var() / (stretches**2).mean(), rel=1e-4)


@pytest.mark.parametrize("mixup", [False, True])
def test_distortion_of_a_scaled_projection_is_the_least_possible(mixup):
    with torch.no_grad():
        value = RelaxedDistortion(mixup=mixup)(lambda x: 7 * x[:, :2], torch.eye(5), generator=torch.Generator())
    assert value.item() == pytest.approx(5**2 / 2 - 5)


@pytest.mark.parametrize(("n_in", "n_out"), [(5, 2), (784, 2), (2, 5)])
def test_relative_distortion_is_0_for_an_isometry_and_1_for_a_constant(n_in, n_out):
    weights, points = torch.eye(n_in, n_out, requires_grad=True), torch.ones(3, n_in)
    assert RelaxedDistortion(relative=True)(lambda x: 7 * x @ weights, points).item() == pytest.approx(0, abs=1e-6)
    collapsed = RelaxedDistortion(relative=True)(lambda x: 0 * x @ weights, points)
    assert collapsed.item() == 1
    assert torch.autograd.grad(collapsed, weights)[0].isfinite().all()


def test_relative_signature_has_no_units():
    source, embedding = map(torch.tensor, clouds())
    loss = SignatureLoss(relative=True)
    torch.testing.assert_close(loss(255 * source, embedding / 1e6), loss(source, embedding))
    assert [loss(source, 0 * embedding).item(), loss(0 * source, 0 * embedding).item()] == [1, 0]


@pytest.mark.parametrize(
    ("kind", "other"),
    [
        (SignatureLoss, {"normalize": True}),
        (SignatureLoss, {"squared": False}),
        (RelaxedDistortion, {"bare_ratio": True}),
    ],
)
def test_two_scales_at_once_are_refused(kind, other):
    with pytest.raises(ValueError, match="relative"):
        kind(relative=True, **other)


def test_distortion_measures_through_batch_normalisation_and_leaves_it_as_it_was():
    points = torch.randn(20, 2, generator=torch.Generator().manual_seed(0))
    encoder = torch.nn.Sequential(layer := torch.nn.BatchNorm1d(2))
    layer.weight.data = torch.tensor([1.0, 3.0])
    found = RelaxedDistortion()(encoder, points)
    torch.testing.assert_close(found, RelaxedDistortion()(lambda x: x * layer.weight, points))
    assert layer.training
    assert not layer.running_mean.any()
    (found + encoder(points).sum()).backward()


@pytest.mark.slow
@pytest.mark.parametrize("relative", [False, True])
def test_distortion_gradients(relative):
    rng = np.random.default_rng(0)
    weights, points = (torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in ((3, 2), (5, 3)))
    assert gradcheck(lambda w, x: RelaxedDistortion(relative=relative)(bent(w), x), (weights, points))


@pytest.mark.parametrize("dim", [1, 2, 10])
def test_fused_kernels_equal_their_plain_forms(dim):
    rng = np.random.default_rng(dim)
    z = torch.tensor(rng.normal(size=(38, dim)), dtype=torch.float32)
    z[5] = z[6]
    targets = torch.tensor(squareform(pdist(rng.normal(size=(38, 4)))), dtype=torch.float32)
    graph = torch.tensor(rng.integers(38, size=(50, 2))), torch.tensor(rng.dirichlet(np.ones(50))).float(), 0.2
    for fused, plain, arguments in ((stress, plain_stress, [targets]), (neighbor_loss, plain_neighbor_loss, graph)):
        values = [loss(z.requires_grad_(), *arguments) for loss in (fused, plain)]
        torch.testing.assert_close(*values)
        torch.testing.assert_close(*(torch.autograd.grad(3 * value, z)[0] for value in values))


@pytest.mark.parametrize("shape", [(1, 4, 3), (3, 2, 2), (12,)])
def test_every_module_takes_any_shape_with_the_rows_first(shape):
    generator = torch.Generator().manual_seed(0)
    rows, weights = torch.rand(16, 12, generator=generator), torch.randn(12, 4, generator=generator)
    images = rows.reshape(16, *shape)

    def encoder(x):
        assert x.shape == images.shape
        return (x.flatten(1) @ weights).tanh().reshape(16, 2, 2)

    for mixup in (False, True):
        measure = RelaxedDistortion(mixup=mixup)
        expected = measure(lambda x: (x @ weights).tanh(), rows, generator=generator.manual_seed(1))
        torch.testing.assert_close(measure(encoder, images, generator=generator.manual_seed(1)), expected)
    torch.testing.assert_close(SignatureLoss()(images, encoder(images)), SignatureLoss()(rows, (rows @ weights).tanh()))
    layer = ManifoldReconstruction((2, 1, 2))
    torch.testing.assert_close(layer(images[:5], images), layer(rows[:5], rows).reshape(5, *shape))


def test_off_the_cpu_an_edges_gradient_is_summed_by_an_operation_that_repeats():
    """On CUDA, torch documents `index_add` as adding in any order, and `index_put` as not."""
    called = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            called.append(function.__name__)
            return function(*arguments, **options or {})

    points = torch.zeros((5, 2), device="meta", requires_grad=True)
    with Watch():
        edge_lengths(points, np.array([[0, 1], [0, 2]])).sum().backward()
    assert any("index_put" in name for name in called)
    assert not any("index_add" in name or "index_select" in name for name in called)
