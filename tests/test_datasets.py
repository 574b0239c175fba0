import json

import h5py
import numpy as np
import pooch
import pytest
from ripser import ripser
from scipy.spatial.distance import pdist

from uncrumple import datasets
from uncrumple.topology._circular import farthest_points

SHAPES = ["swiss_roll", "spheres", "circle", "sphere", "torus", "trefoil", "tree"]


@pytest.mark.parametrize("name", SHAPES)
def test_noise_has_the_stated_size_and_a_seed_repeats(name):
    cloud, again = (getattr(datasets, name)(900, noise=0.03, random_state=4) for _ in range(2))
    assert len(cloud.points) == len(cloud.labels) == 900
    assert (cloud.points - cloud.clean).std() == pytest.approx(0.03, rel=0.06)
    np.testing.assert_array_equal(cloud.points, again.points)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "loops"), [("circle", 1), ("sphere", 0), ("torus", 2), ("trefoil", 1), ("tree", 0)])
def test_shapes_have_their_loops(name, loops):
    clean = getattr(datasets, name)(3000, n_features=20).clean
    bars = ripser(clean[farthest_points(clean, 350)])["dgms"][1]
    assert ((bars[:, 1] > 2.3 * bars[:, 0]) & (bars[:, 1] > 0.3)).sum() == loops


def test_the_rolls_flat_coordinates_keep_short_distances():
    roll = datasets.swiss_roll(500)
    near = pdist(roll.flat) < 0.05
    np.testing.assert_allclose(pdist(roll.clean)[near], pdist(roll.flat)[near], rtol=0.01)


def test_spheres_are_the_papers():
    cloud = datasets.spheres()
    assert np.bincount(cloud.labels).tolist() == [100] * 8 + [1000]
    np.testing.assert_allclose(np.linalg.norm(cloud.points[cloud.labels == 8], axis=1), 25)


def test_scans_are_read_from_a_folder(tmp_path):
    (tmp_path / "mammoth_3d.json").write_text(json.dumps([[0, 10, 2], [4, 0, 6]]))
    mammoth = datasets.mammoth(folder=tmp_path)
    np.testing.assert_allclose(mammoth.clean, [[0, 0.2, 1], [0.4, 0.6, 0]])
    assert 0 < np.ptp(mammoth.points - mammoth.clean) < 0.02
    with h5py.File(tmp_path / "partnet_data.h5", "w") as file:
        file.update(points=np.arange(12).reshape(2, 2, 3), segmentations=[[0, 1], [2, 3]], shapes=[b"bag", b"cap"])
    assert datasets.partnet("cap", folder=tmp_path).labels.tolist() == [2, 3]
    with pytest.raises(ValueError, match="airplane"):
        datasets.partnet("sofa", folder=tmp_path)


def test_a_download_with_the_wrong_checksum_is_refused(tmp_path, monkeypatch):
    def tampered(url, output_file, _):
        (tmp_path / output_file).write_text("[[1, 2, 3]]")

    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path)
    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: tampered)
    with pytest.raises(ValueError, match="SHA256"):
        datasets.mammoth()
