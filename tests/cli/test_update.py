import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from uncrumple import Uncrumple, report
from uncrumple._cli.grown import Grown

EMBED = "embed data.csv --color group -o map.csv --model m.safetensors"
UPDATE = "update m.safetensors new.csv"
STATES = ["old", "joined a known region", "formed a new region", "repeats an old row"]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def new(run, table):
    """After `embed`: 20 rows of known groups and 20 of a new one, with their columns in another order."""
    rng = np.random.default_rng(1)
    group = np.r_[np.arange(20) % 3, [3] * 20]
    values = (rng.normal(size=(40, 4)) + np.where(group < 3, 8, -9)[:, None] * np.eye(4)[group % 3]) * [1, 1, 1, 300]
    new = pd.DataFrame(values, columns=list("abcd")).assign(name=[f"n{row}" for row in range(40)], group=group, lot=7)
    new.iloc[:, ::-1].to_csv("new.csv", index=False)
    table.assign(code=[f"00{row}" for row in range(150)]).to_csv("data.csv", index=False)
    run(f"{EMBED} --exclude code")
    Path("data.csv").unlink()
    return new


def test_it_writes_the_model_and_the_whole_map(run, table, new):
    said = run(UPDATE).output
    assert "20 joined known regions and 20 formed new ones" in said
    whole = pd.read_csv("new-map.csv", dtype=str)
    assert whole["name"].tolist() == [*table["name"], *new["name"]]
    assert whole["group"].astype(int).tolist() == [*table["group"], *new["group"]]
    assert whole["uncrumple_update"].tolist() == np.repeat(STATES[:3], [150, 20, 20]).tolist()
    assert whole["code"][149] == "00149" and whole["code"][150:].isna().all()
    assert whole["lot"][:150].isna().all() and (whole["lot"][150:] == "7").all()
    model = Uncrumple.load("m.safetensors")
    np.testing.assert_allclose(whole.iloc[:, :2].astype(float), model.embedding_)
    np.testing.assert_allclose(model.transform(new[list("abcd")]), model.embedding_[150:])
    assert b"r149" not in Path("m.safetensors").read_bytes()
    run("transform m.safetensors new.csv -o placed.csv --transfer-labels group --labels-from new-map.csv")
    assert (pd.read_csv("placed.csv")["group_predicted"] == new["group"]).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "h5ad"])
def test_names_last_through_updates_in_any_format(run, table, new, suffix):
    new.loc[3, "a"] = np.nan
    new[:20].to_csv("first.csv", index=False)
    new[20:].to_csv("second.csv", index=False)
    run(f"update m.safetensors first.csv -o whole.{suffix} --missing drop")
    run("update m.safetensors second.csv -o last.csv")
    whole = pd.read_csv("last.csv", dtype=str)
    assert whole["name"].tolist() == [*table["name"], *new["name"]]
    assert whole["code"][7] == "007"
    assert np.flatnonzero(whole["uncrumple0"].isna()).tolist() == [153]


def test_the_same_file_twice_changes_nothing(run, new):
    run(UPDATE)
    before = files()
    assert "already" in run(f"{UPDATE} -q").output
    assert files() == before
    assert "already" in run(f"{UPDATE} -o again.csv").output
    assert Path("again.csv").read_bytes() == before["new-map.csv"]
    new.assign(name="again " + new["name"]).to_csv("renamed.csv", index=False)
    run("update m.safetensors renamed.csv -o again.csv")
    assert len(pd.read_csv("again.csv")) == 230


def test_a_failure_leaves_every_file_as_it_was(run, new, monkeypatch):
    new.drop(columns=["a", "b"]).to_csv("narrow.csv", index=False)
    before = files()
    assert "'a'" in run("update m.safetensors narrow.csv -o map.csv", status=2).output.replace("a, b", "'a'")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Grown, "save_plot", interrupt)
    run(f"{UPDATE} -o map.csv --plot new.png", status=1)
    assert files() == before


def test_an_earlier_map_may_be_rounded_but_not_moved(run, new):
    table = pd.read_csv("map.csv")
    width = np.ptp(table[["uncrumple0", "uncrumple1"]].to_numpy())
    table.assign(uncrumple0=table.uncrumple0 + 0.005 * width).to_csv("moved.csv", index=False)
    assert "not this model's map" in run(f"{UPDATE} --map moved.csv", status=2).output
    table.to_csv("rounded.csv", index=False, float_format="%.4g")
    run(f"{UPDATE} --map rounded.csv -o grown.csv")
    assert len(pd.read_csv("grown.csv")) == len(table) + len(new)


def test_the_earlier_map_must_be_the_models_own(run, new):
    pd.read_csv("map.csv")[::-1].to_csv("sorted.csv", index=False)
    Path("map.csv").rename("moved.csv")
    assert "--map" in run(UPDATE, status=2).output
    assert "another order" in run(f"{UPDATE} --map sorted.csv", status=2).output
    before = Path("m.safetensors").read_bytes()
    run(f"{UPDATE} --no-map -o bare.csv --model other.safetensors")
    assert pd.read_csv("bare.csv")["name"].isna().sum() == 150
    assert Path("m.safetensors").read_bytes() == before
    run(f"{UPDATE} -o moved.csv")
    assert pd.read_csv("moved.csv")["name"].notna().sum() == 190


@pytest.fixture
def shown(monkeypatch):
    """The options of the last report."""
    options, build = {}, report.build
    monkeypatch.setattr(report, "build", lambda *data, **given: options.update(given) or build(*data, **given))
    return options


def test_the_report_has_every_row_with_its_name_and_its_values(run, table, new, shown):
    added = pd.concat([new, table[:2].assign(name=["again", "and again"])])
    added.to_csv("new.csv", index=False)
    run(f"{UPDATE} -o map.csv --color group --plot new.png --report new.html")
    assert Path("new.png").read_bytes().startswith(b"\x89PNG")
    page, both = Path("new.html").read_text(encoding="utf-8"), pd.concat([table, added])
    assert "20 formed new ones" in page and "192 rows" in page and "00149" not in page
    assert list(shown["labels"]) == ["uncrumple_update", "group"]
    assert np.bincount(shown["labels"]["uncrumple_update"].values + 1).tolist() == [150, 20, 20, 2]
    assert shown["names"].tolist() == both["name"].tolist()
    np.testing.assert_allclose(shown["features"] / [1, 1, 1, 300], both[list("abcd")] / [1, 1, 1, 300], atol=1e-3)
    new.assign(a=new.a + 0.01).to_csv("new.csv", index=False)  # under the same names
    run(f"{UPDATE} -o map.csv --report new.html")
    assert shown["names"].tolist() == [*both["name"], *new["name"]]
    assert (pd.read_csv("map.csv")["uncrumple_update"] == "old").tolist() == [True] * 192 + [False] * 40


def test_a_column_that_only_the_earlier_map_has_can_be_excluded(run, new):
    pd.read_csv("map.csv").assign(Ward=["north wing", "south wing"] * 75).to_csv("map.csv", index=False)
    assert "'wards'" in run(f"{UPDATE} --exclude wards", status=2).output
    run(f"{UPDATE} -o map.csv --exclude ward,lot --report new.html")
    assert "north wing" not in Path("new.html").read_text(encoding="utf-8")
    assert "Ward" in Uncrumple.load("m.safetensors").provenance_.excluded


def test_a_model_that_does_not_know_what_was_excluded_shows_no_old_column_unasked(run, new, shown):
    model = Uncrumple.load("m.safetensors")
    model.provenance_ = replace(model.provenance_, excluded=(), knows_excluded=False)
    model.save("m.safetensors")
    run(f"{UPDATE} --color group --report new.html")
    assert (list(shown["labels"]), *shown["names"][149:151]) == (["uncrumple_update", "group"], "row 150", "n0")


def test_the_report_on_cells_has_their_genes(run, shown):
    rng = np.random.default_rng(0)
    cells = anndata.AnnData(rng.normal(size=(120, 60)).astype(np.float32))
    cells.var_names = pd.Index([f"gene {at}" for at in range(60)], dtype=object)
    cells.obsm["X_pca"], cells.varm["PCs"] = cells.X[:, :5].copy(), np.eye(60, 5)
    cells[:90].write_h5ad("old.h5ad")
    cells[90:].write_h5ad("new.h5ad")
    run("embed old.h5ad -o map.h5ad --model m.safetensors")
    run("update m.safetensors new.h5ad -o whole.h5ad --report new.html")
    assert (shown["feature_names"], shown["names"].tolist()) == (list(cells.var_names), list(cells.obs_names))
    np.testing.assert_array_equal(shown["features"], cells.X)
    assert (anndata.read_h5ad("whole.h5ad").obs["uncrumple_update"] == "old").sum() == 90


@pytest.mark.parametrize("form", ["matrix", "edges"])
def test_distances_and_edges_are_matched_by_name(run, table, form):
    names = table["name"]
    matrix = pd.DataFrame(cdist(*[table[list("abc")]] * 2), names, names.tolist())
    if form == "matrix":
        matrix.iloc[:120, :120].to_csv("old.csv")
        matrix.iloc[120:, ::-1].to_csv("new.csv")
    else:
        edges = pd.DataFrame(np.argwhere((matrix < 2) | (matrix.rank(axis=1) <= 6)), columns=["from", "to"])
        is_old = edges.max(axis=1) < 120
        for path, rows in {"old.csv": is_old, "new.csv": ~is_old}.items():
            ("r" + edges[rows].astype(str)).to_csv(path, index=False)
    run("embed old.csv --metric precomputed -o map.csv --model m.safetensors")
    run(f"{UPDATE} -o map.csv")
    whole = pd.read_csv("map.csv").set_index("name").loc[names, ["uncrumple0", "uncrumple1"]]
    nearest = cdist(whole[120:], whole[:120]).argmin(1)
    assert (table["group"].to_numpy()[nearest] == table["group"][120:]).all()
    assert sorted(Uncrumple.load("m.safetensors").feature_names_in_) == sorted(names)


@pytest.mark.slow
def test_two_updates_at_once_both_count(run, table, new):
    for name, rows in {"first": new[:20], "second": new[20:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    command = [sys.executable, "-c", "from uncrumple._cli import main; main()", "update", "m.safetensors"]
    runs = [subprocess.Popen([*command, f"{name}.csv", "-o", "map.csv"]) for name in ("first", "second")]
    assert [one.wait() for one in runs] == [0, 0]
    assert sorted(pd.read_csv("map.csv")["name"]) == sorted([*table["name"], *new["name"]])
    assert len(Uncrumple.load("m.safetensors").embedding_) == 190


def test_a_read_only_model_is_kept(run, new):
    Path("m.safetensors").chmod(0o444)
    before = files()
    assert "m.safetensors: it is read-only" in run(UPDATE, status=2).output
    assert files() == before
    run(f"{UPDATE} --model grown.safetensors")


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_matrix])
def test_a_grown_anndata_keeps_the_genes_of_both(run, table, stored):
    values, genes = (
        table[list("abcd")].to_numpy() / [1, 1, 1, 300],
        pd.DataFrame({"symbol": list("WXYZ")}, list("dcba")),
    )
    cells = anndata.AnnData(stored(values), table.set_index("name")[["group"]], genes, layers={"twice": 2 * values})
    cells.raw = cells
    cells[:100, :3].copy().write_h5ad("old.h5ad")
    cells[100:, ::-1].copy().write_h5ad("new.h5ad")
    run("embed old.h5ad -o map.h5ad --model m.safetensors")
    run("update m.safetensors new.h5ad -o all.h5ad")
    whole = anndata.read_h5ad("all.h5ad")
    assert (whole.obs_names.tolist(), whole.var["symbol"].tolist()) == (table["name"].tolist(), list("WXYZ"))
    np.testing.assert_array_equal(whole.to_df().iloc[:, :3], values[:, :3])
    np.testing.assert_array_equal(whole.layers["twice"][100:], 2 * values[100:])
    np.testing.assert_array_equal(whole.raw.to_adata().to_df()[list("dcba")], values)
    np.testing.assert_array_equal(whole.obsm["X_uncrumple"], Uncrumple.load("m.safetensors").embedding_)
    assert "already" in run("update m.safetensors new.h5ad -o again.h5ad").output
    assert anndata.read_h5ad("again.h5ad").shape == whole.shape


@pytest.mark.parametrize("suffix", ["csv", "h5ad"])
def test_an_anndata_that_can_have_no_genes_says_so(run, table, suffix):
    anndata.AnnData(table.set_index("name")[list("abc")][100:]).write_h5ad("new.h5ad")
    table[:100].to_csv("old.csv", index=False)
    run(f"embed old.csv --columns a,b,c -o map.{suffix} --model m.safetensors")
    assert "all.h5ad will hold no genes" in run("update m.safetensors new.h5ad -o all.h5ad").output
    assert anndata.read_h5ad("all.h5ad").shape == (150, 0)
