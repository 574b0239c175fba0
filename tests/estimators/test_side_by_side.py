"""The manifold is sought beside the layout, and which of them ends first must not matter."""

from threading import Event

import numpy as np
import pytest

from uncrumple import Uncrumple, datasets
from uncrumple._estimators import fit as stages


@pytest.mark.parametrize(("noise", "n_layouts"), [(0.01, 1), (0.25, 2)])
def test_a_late_manifold_gives_the_map_that_an_early_one_gives(noise, n_layouts, monkeypatch):
    X = datasets.circle(500, n_features=30, noise=noise).points
    wanted = Uncrumple(random_state=0, n_jobs=1).fit_transform(X)
    find_manifold, lay_out, is_laid_out, layouts = stages.find_manifold, stages.lay_out, Event(), []

    def late(*arguments):
        assert is_laid_out.wait(120)
        return find_manifold(*arguments)

    def counted(*arguments):
        layouts.append(lay_out(*arguments))
        is_laid_out.set()
        return layouts[-1]

    monkeypatch.setattr(stages, "find_manifold", late)
    monkeypatch.setattr(stages, "lay_out", counted)
    np.testing.assert_array_equal(Uncrumple(random_state=0, n_jobs=2).fit_transform(X), wanted)
    assert len(layouts) == n_layouts
