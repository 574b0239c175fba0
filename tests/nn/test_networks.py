import numpy as np
import torch
from sklearn.linear_model import Ridge

from uncrumple.nn._networks import _RIDGE, LinearPlusNetwork


def test_solving_the_last_layer_is_ridge_regression_on_the_errors():
    generator = torch.Generator().manual_seed(0)
    network = LinearPlusNetwork.starting_as(np.eye(2, 3), (16, 16), 4.0, generator).requires_grad_(False)
    x = torch.randn(500, 2, generator=generator)
    wanted = torch.column_stack([x.sin(), x.prod(1)])
    before = network(x).numpy()
    features = np.column_stack([network.network[:-1](4 * x), np.ones(500)])
    ridge = Ridge(_RIDGE * (features**2).sum(0).mean(), fit_intercept=False).fit(features, wanted.numpy() - before)

    network.solve_last_layer(x, wanted)
    np.testing.assert_allclose(network(x), before + ridge.predict(features), atol=1e-4)
