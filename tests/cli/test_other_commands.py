"""`denoise`, `evaluate`, `tune` and `demo`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trimesh
from matplotlib.image import imread

import uncrumple
from uncrumple import _limits as limits

pytestmark = pytest.mark.slow

FEATURES = list("abcd")
ANGLES = np.random.default_rng(0).uniform(0, 2 * np.pi, 1000)
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) + np.random.default_rng(1).normal(0, 0.03, (1000, 2))


def radial_error(points):
    return np.abs(np.linalg.norm(points, axis=1) - 1).mean()


def test_denoising_a_mesh(run):
    mesh = trimesh.creation.icosphere(4)
    mesh.vertices += np.random.default_rng(0).normal(0, 0.02, mesh.vertices.shape)
    mesh.export("scan.ply", vertex_normal=True)
    assert "stale" in run("denoise scan.ply -o clean.ply").stderr
    clean = trimesh.load("clean.ply", process=False)
    assert radial_error(clean.vertices) < radial_error(mesh.vertices) / 2
    np.testing.assert_array_equal(clean.faces, mesh.faces)


def test_a_denoised_table_keeps_its_units_and_its_gaps(run):
    units = np.array([1, 5000])
    frame = pd.DataFrame(RING * units, columns=["km", "m"]).assign(note="é")
    frame.loc[3, "km"] = np.nan
    frame.to_csv("ring.csv", sep=";", decimal=",", index=False)
    run("denoise ring.csv -o clean.csv --standardize --missing drop")
    clean = pd.read_csv("clean.csv", sep=";", decimal=",")
    assert radial_error(clean.dropna()[["km", "m"]] / units) < radial_error(RING) / 2
    pd.testing.assert_series_equal(clean.loc[3], frame.loc[3])
    run("denoise ring.csv -o clean.npy --standardize --missing impute")
    assert np.isfinite(np.load("clean.npy")).all()


def test_a_streamed_file_is_denoised_like_a_loaded_one(run, monkeypatch):
    np.save("ring.npy", RING)
    run("denoise ring.npy -o loaded.npy")
    monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
    monkeypatch.setattr(limits, "CHUNK_BYTES", 3000)
    assert "Streaming" in run("denoise ring.npy -o streamed.npy").stderr
    np.testing.assert_allclose(np.load("streamed.npy"), np.load("loaded.npy"), atol=1e-9)


def test_evaluating_a_foreign_map(run, table):
    table[["a", "b", "group"]].set_axis(["UMAP1", "UMAP2", "group"], axis=1).to_csv("map.csv")
    found = json.loads(run("evaluate data.csv map.csv --color group --standardize --json --report r.html").stdout)
    scaled = table[FEATURES] / table[FEATURES].std(ddof=0)
    assert found["scores"] == pytest.approx(uncrumple.metrics.evaluate(scaled, table[["a", "b"]]), rel=1e-4)
    assert Path("r.html").stat().st_size > 10_000
    assert found["verdict"][0][:40] in run("evaluate data.csv map.csv --color group --standardize").stdout


@pytest.mark.parametrize("how", ["--standardize", "--model m.safetensors"])
def test_evaluate_agrees_with_embed(run, table, how):
    table.assign(a=table["a"].mask(table.index == 4)).to_csv("data.csv", index=False)
    embed = "embed data.csv --color group --standardize --missing drop --model m.safetensors -o map.csv"
    assert run(embed).stdout in run(f"evaluate data.csv map.csv --missing drop {how}").stdout


def test_maps_that_do_not_pair_up(run, table):
    table[:-1].to_csv("short.csv", index=False)
    assert "150 rows and the map has 149" in run("evaluate data.csv short.csv", status=2).stderr
    table[::-1].to_csv("sorted.csv", index=False)
    assert "different orders" in run("evaluate data.csv sorted.csv", status=2).stderr


def test_tuned_settings_feed_embed(run):
    run("tune data.csv -o best.json --groups group --cv 2 --n-trials 2 --standardize --storage study.log")
    best = json.loads(Path("best.json").read_text())
    assert best["preprocess"] == ["standardize"]
    assert "locality" in best
    assert Path("study.log").stat().st_size
    run("embed data.csv --settings best.json --model m.safetensors")
    assert best.items() <= uncrumple.Uncrumple.load("m.safetensors").get_params().items()


def test_demo(run):
    run("demo")
    folder = Path("uncrumple-demo")
    assert len(pd.read_csv(folder / "map.csv")) == len(pd.read_csv(folder / "roll.csv")) == 2000
    assert imread(folder / "demo.png").std() > 0.01
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "Swiss roll" in page
    assert "column 0" not in page
