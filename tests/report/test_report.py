"""What the page holds, read back from its file."""

import base64
import html
import json
import re
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from uncrumple import ManifoldDenoiser, Uncrumple, datasets, diagnose, find_groups, metrics, report, tl
from uncrumple.metrics import _diagnosis
from uncrumple.report import _columns, _held, _report

RING = datasets.circle(400, n_features=3, noise=0.03)
pytestmark = pytest.mark.slow


def content_of(made):
    def unpacked(item):
        if "deflated" not in item:
            return item
        return np.frombuffer(zlib.decompress(base64.b64decode(item["deflated"])), item["dtype"])

    return json.loads(re.search('id="content">(.*?)</script>', made.html)[1], object_hook=unpacked)


def test_the_file_is_the_page_that_a_notebook_shows(tmp_path):
    made = report.build(RING.points[:30], RING.points[:30])
    made.save(tmp_path / "map.html")
    assert html.escape((tmp_path / "map.html").read_text(encoding="utf-8")) in made._repr_html_()


def test_samples_are_announced_and_keep_rows_together(monkeypatch):
    monkeypatch.setattr(_diagnosis, "REFERENCE_ROWS", 130)
    monkeypatch.setattr(_diagnosis, "ALL_ASKED_ROWS", 0)
    monkeypatch.setattr(_diagnosis, "ASKED_CELLS", 0)
    monkeypatch.setattr(_report, "MOST_POINTS", 150)
    monkeypatch.setattr(_report, "_SOLID_POINTS", 120)
    made = report.build(RING.points + 5e6, RING.points[:, :2] + 5e6, labels={"x": RING.points[:, 0]}, names=range(400))
    assert "sample of 150 rows" in made.html
    assert "sample of 120 rows" in made.html
    content = content_of(made)
    kept = dict(zip(made.diagnosis.rows, made.diagnosis.neighbors_kept, strict=True))
    (shown,) = (colouring for colouring in content["colourings"] if colouring["role"] == "neighbors_kept")
    assert shown["values"].tolist() == [kept[row] for row in content["rows"][:130]]
    columns = content["columns"]
    place = columns["names"].index("column 0")
    levels = columns["levels"][columns["starts"][place] :][columns["codes"].reshape(3, -1)[place]]
    x = RING.points[list(map(int, content["names"])), 0]
    for drawn in (levels, content["map"][0], content["colourings"][0]["values"], content["solid"]["noisy"][0]):
        assert np.corrcoef(drawn, x[: len(drawn)])[0, 1] > 0.99999


def test_a_model_is_judged_on_its_prepared_rows_with_its_options():
    table = pd.DataFrame(RING.points * [1, 100, 1e4], columns=list("abc"))
    table.iloc[0, 0] = np.nan
    model = Uncrumple(preprocess=["impute", "standardize"], metric="cosine", random_state=0).fit(table)
    made = report.build(table, model.embedding_, model=model)
    assert made.diagnosis.scores == pytest.approx(metrics.evaluate(model.prepare(table), model.embedding_), rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"preprocess": ["standardize"]},
        {"preprocess": ["log_normalize", "standardize"], "metric": "cosine"},
    ],
)
def test_denoised_rows_are_preprocessed_once(options):
    raw = 50 + datasets.circle(200, n_features=5, noise=0.02).points * [1, 2, 5, 10, 40]
    model = Uncrumple(noise=0.03, intrinsic_dim=1, random_state=0, **options).fit(raw)
    made = report.build(raw, model.embedding_, model=model, notes=["Read 200 rows."])
    noisy, clean = (np.array(content_of(made)["solid"][stage]) for stage in ("noisy", "denoised"))
    assert 0 < np.linalg.norm(clean - noisy) < 0.2 * np.linalg.norm(noisy)
    shown = html.unescape(re.sub("<.*?>", "", made.html))
    assert "Read 200 rows." in shown
    assert model.denoising_summary_ in shown
    assert 'id="history"' not in made.html


def test_a_network_shows_its_training():
    X = datasets.circle(100).points
    model = Uncrumple(refine=False, max_steps=8, random_state=0).fit(X)
    assert 'id="history"' in report.build(X, model.embedding_, model=model).html


def test_a_model_with_angles_time_and_batches_is_judged_by_its_own_distances():
    steps = np.arange(200)
    X = np.column_stack([9 * steps % 360, np.random.default_rng(0).normal(30 * (steps >= 100), 5)])
    known = {"sequence": steps // 50, "batch": steps // 100}
    model = Uncrumple(periodic={0: 360}, sequential=True, random_state=0).fit(X, **known)
    made = report.build(X, model.embedding_, model=model, **known)
    assert made.diagnosis.scores == metrics.evaluate(model.prepare(X, **known), model.embedding_)
    content = content_of(made)
    assert np.isnan(content["path"]["line"][0]).sum() == 4
    assert np.isfinite(content["solid"]["denoised"]).all()


def test_wide_sparse_data_keeps_the_columns_that_vary_most(monkeypatch):
    monkeypatch.setattr(_columns, "_MOST_COLUMNS", 2)
    X = sparse.csr_array(np.random.default_rng(0).poisson([0.1, 9, 0.2, 3], (40, 4)))
    made = report.build(RING.points[:40], RING.points[:40], features=X, feature_names=list("abcd"))
    assert content_of(made)["columns"]["names"] == ["b", "d"]
    assert "The 2 columns that vary most" in made.html


def test_the_path_never_crosses_between_sequences():
    trial = np.arange(60) % 2
    Z = np.column_stack([np.arange(60), 100 * trial])
    x, y = content_of(report.build(Z, Z, sequential=True, sequence=trial))["path"]["line"]
    assert np.isfinite(np.diff(x)).sum() == 58
    assert np.nanmin(np.diff(x)) > 0
    assert np.nanmax(np.abs(np.diff(y))) == 0


@pytest.mark.parametrize(("n_features", "n_components"), [(1, 1), (2, 3), (70, 10)])
def test_any_width_gives_finite_views(n_features, n_components):
    rng = np.random.default_rng(0)
    content = content_of(report.build(rng.random((30, n_features)), rng.random((30, n_components))))
    assert np.isfinite([*content["map"], *content["solid"]["denoised"]]).all()


def test_parts_of_other_lengths_are_refused():
    X = RING.points[:30]
    for wrong in (
        {"names": ["a"]},
        {"features": X[1:]},
        {"labels": {"kind": [1, 2]}},
        {"diagnosis": diagnose(X[:20], X[:20])},
    ):
        with pytest.raises(ValueError, match=r"X has 30|30 rows"):
            report.build(X, X, **wrong)


def test_a_loop_has_one_number_in_both_charts():
    turn = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ring = np.column_stack([np.cos(turn), np.sin(turn)])
    # The rounder ring is the clearer, and that is the other one in the map.
    X, Z = (np.vstack([ring * [1, first], ring * [1, second] + 5]) for first, second in ((1, 0.6), (0.6, 1)))
    made = report.build(X, Z)
    dots = re.findall(r'data-loop="(\d+)" data-number="(\d+)"', made.html)
    assert len(dots) == 4
    assert len({(made.diagnosis.loops[int(place)].path[0] // 120, number) for place, number in dots}) == 2


def test_a_page_without_labels_opens_on_the_named_groups():
    cells = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 4)), columns=["CD3", "CD14", "CD19", "ACTB"])
    for kind in range(3):
        cells.iloc[kind::3, kind] += 12
    content = content_of(report.build(cells, cells[["CD3", "CD14"]]))
    shown = content["colourings"][0]
    names = np.array([category["name"] for category in shown["categories"]])[shown["values"]]
    for group in find_groups(cells):
        assert np.sort(content["rows"][names == group.name]).tolist() == group.rows.tolist()
    assert "parts each from" in shown["meaning"]


def test_words_describe_a_selection_too():
    records = pd.DataFrame({"x": RING.points[:40, 0], "plan": ["monthly", "yearly"] * 20})
    made = report.build(RING.points[:40], RING.points[:40], features=records)
    assert set(content_of(made)["columns"]["names"]) == {"x", "plan: monthly", "plan: yearly"}


def values_of(content, name):
    """A column's values as the page holds them, in the order of the rows."""
    columns = content["columns"]
    at = columns["names"].index(name)
    levels = np.r_[columns["levels"][columns["starts"][at] : columns["starts"][at + 1]], [np.nan] * 256]
    return levels[columns["codes"].reshape(len(columns["names"]), -1)[at]][np.argsort(content["rows"])]


@pytest.mark.parametrize("options", [{}, {"records": True}, {"preprocess": "standardize"}, {"metric": "manhattan"}])
def test_a_fitted_model_is_enough(options):
    table = pd.DataFrame(np.random.default_rng(0).normal([0, 50, 9], [1, 4, 2], (120, 3)), columns=list("abc"))
    table = pd.concat([table, table[:5]])
    model = Uncrumple(random_state=0, **options).fit(table)
    made, ordinary = report.build(model), report.build(table, model=model)
    assert made.diagnosis.scores == pytest.approx(ordinary.diagnosis.scores, rel=0.02, abs=1e-3)
    np.testing.assert_allclose(values_of(content_of(made), "b"), table["b"], rtol=1e-4)


def test_a_row_that_the_model_only_placed_is_drawn_with_no_values():
    X = np.vstack([np.random.default_rng(0).normal(size=(200, 3)), [1e6, 0, 0]])
    made = report.build(Uncrumple(random_state=0).fit(X))
    assert np.flatnonzero(np.isnan(values_of(content_of(made), "column 1"))).tolist() == [200]
    assert "only placed 1 row" in made.html


def test_a_wide_model_is_described_by_its_own_columns(monkeypatch):
    monkeypatch.setattr(_held, "_MOST_COLUMNS", 20)
    monkeypatch.setattr(_held.limits, "HELD_CELLS", 3000)
    rates = np.ones((300, 100))
    rates[:150, 70], rates[150:, 90] = 30, 30
    counts = pd.DataFrame(np.random.default_rng(0).poisson(rates)).add_prefix("gene ")
    made = report.build(Uncrumple(random_state=0).fit(counts))
    assert {group.columns[0] for group in made.diagnosis.groups} <= {"gene 70", "gene 90"}
    assert values_of(content_of(made), "gene 70")[:150].mean() == pytest.approx(30, rel=0.2)


@pytest.mark.parametrize("how", ["values", "graph", "subset", "batches", "signal"])
def test_an_anndata_is_enough(how):
    scanpy = pytest.importorskip("scanpy")
    rng, kinds = np.random.default_rng(0), np.arange(240) % 3
    rates = 1 + 20 * (np.arange(90 if how == "signal" else 12) % 3 == kinds[:, None])
    cells = scanpy.AnnData(rng.poisson(rates).astype(np.float32))
    cells.obs_names, cells.var_names = "cell " + cells.obs_names, "gene " + cells.var_names
    cells.obs = cells.obs.assign(depth=rng.random(240), kind=pd.Categorical(kinds), lot=["a", "b"] * 120, same="x")
    if how in ("graph", "subset"):
        scanpy.pp.neighbors(cells, transformer="sklearn")
    if how == "batches":
        cells.X[::2] += 6
    tl.uncrumple(cells, groups=True, batch_key="lot" if how == "batches" else None)
    cells = cells[::2] if how == "subset" else cells
    made = report.build(cells)
    content = content_of(made)
    labels = [one["name"] for one in content["colourings"] if one["role"] == "label"]
    assert labels[0] == "kind" and "depth" in labels and "same" not in labels
    assert content["names"] == cells.obs_names[content["rows"]].tolist()
    assert set(content["columns"]["names"]) == set(cells.var_names)
    assert sorted(len(group.rows) for group in made.diagnosis.groups) == [len(cells) // 3] * 3
    assert made.diagnosis.scores["trust"] > 0.85


def test_a_map_that_is_missing_is_asked_for():
    anndata = pytest.importorskip("anndata")
    X = RING.points[:40]
    cells = anndata.AnnData(X, obsm={"X_umap": X[:, :2]})
    cells.obs["side"], cells.obs["secret"] = X[:, 0] > 0, X[:, 1] > 0
    assert "secret" not in report.build(cells, "X_umap", labels="side").html + report.build(cells, X[:, :2]).html
    for arguments, message in [
        ((cells,), "X_umap"),
        ((X,), "Give the map"),
        ((Uncrumple().fit(X), X), "its own map"),
        ((ManifoldDenoiser().fit(X),), "not hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            report.build(*arguments)
