"""What `denoise` says and draws, and its noise models."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from uncrumple import datasets


@pytest.mark.slow
def test_it_says_and_shows_what_moved(run):
    np.save("ball.npy", datasets.sphere(1000).points)
    assert "of the points moved, typically by" in run("denoise ball.npy -o clean.npy --plot both.png").stderr
    picture = imread("both.png")
    is_blue = picture[..., 2] - picture[..., 0] > 0.5
    middle = is_blue.shape[1] // 2
    assert is_blue[:, middle:].sum() > 20 * is_blue[:, :middle].sum()


def test_it_says_why_nothing_moved(run):
    X = np.random.default_rng(0).normal(size=(100, 10))
    np.save("noise.npy", X)
    assert "No point moved: the rows do not lie near" in run("denoise noise.npy -o same.npy").stderr
    np.testing.assert_array_equal(np.load("same.npy"), X)


def test_a_bad_picture_name_is_refused_before_any_work(run, tmp_path):
    run("denoise data.csv -o clean.csv --plot both.txt", status=2)
    assert not (tmp_path / "clean.csv").exists()


@pytest.mark.parametrize("flag", ["", "--standardize"])
def test_angles(run, flag):
    rng = np.random.default_rng(0)
    clean = rng.uniform(0, 360, (1000, 1)) * [1, 2]
    pd.DataFrame((clean + rng.normal(0, 5, clean.shape)) % 360, columns=["phi", "psi"]).to_csv("in.csv", index=False)
    run(f"denoise in.csv -o out.csv --periodic 360 {flag}")
    result = pd.read_csv("out.csv").to_numpy()
    assert ((result - clean + 180) % 360 - 180).std() < 0.8 * 5
    assert 0 <= result.min() <= result.max() <= 360


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "npy", "parquet"])
def test_whole_counts_give_fractional_rates(run, ending):
    rng = np.random.default_rng(0)
    rates = np.exp(1.5 * np.cos(rng.uniform(0, 2 * np.pi, (400, 1)) - np.arange(30))) / 2
    counts = pd.DataFrame(rng.poisson(rates)).add_prefix("cell")
    np.save("in.npy", counts.to_numpy())
    counts.to_csv("in.csv", index=False)
    counts.to_parquet("in.parquet")
    run(f"denoise in.{ending} -o out.{ending} --noise-model counts")
    result = np.asarray({"csv": pd.read_csv, "npy": np.load, "parquet": pd.read_parquet}[ending](f"out.{ending}"))
    assert np.linalg.norm(result - rates) < 0.45 * np.linalg.norm(counts - rates)
    assert (result % 1 > 0).mean() > 0.9
    assert "raw counts" in run(f"denoise in.{ending} -o no.csv --noise-model counts --standardize", status=2).stderr


def test_records_are_denoised_whatever_their_units(run):
    ring = datasets.circle(1500, noise=0.05).points
    pd.DataFrame({"tide": ring[:, 0], "current": 1000 * ring[:, 1]}).to_csv("ring.csv", index=False)
    assert "in ranges" in run("denoise ring.csv -o clean.csv --records").stderr
    clean = pd.read_csv("clean.csv")
    assert np.hypot(clean["tide"], clean["current"] / 1000).std() < 0.025
