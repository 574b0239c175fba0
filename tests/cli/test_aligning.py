import anndata
import numpy as np
import pandas as pd
import pytest

from uncrumple import Uncrumple

ALIGN = "embed other.csv --color group --align-to map.csv -o aligned.csv"
AXES = ["uncrumple0", "uncrumple1"]


@pytest.fixture
def other(run, table):
    """After `embed`: the same rows, measured with the opposite sign, which alone would turn the map over."""
    run("embed data.csv --color group -o map.csv")
    return table.assign(**{name: -table[name] for name in "abcd"})


def moves(earlier_names="name", names="name"):
    """In radii of the rows' earlier map, worked out from the two files."""
    after = pd.read_csv("aligned.csv").set_index(names)[AXES]
    before = pd.read_csv("map.csv").set_index(earlier_names)[AXES].reindex(after.index)
    return np.linalg.norm(after - before, axis=1) / np.sqrt(before.var(ddof=0).sum())


def test_rows_are_matched_by_name_in_any_order_and_under_any_heading(run, other):
    other.loc[:9, "name"] = [f"new{row}" for row in range(10)]
    other = other.sample(120, random_state=0).rename(columns={"name": "Sample"})
    other.to_csv("other.csv", index=False, sep=";", decimal=",")
    said = run(f"{ALIGN} --report page.html").output
    is_new = other["Sample"].str.startswith("new").to_numpy()
    assert f"Matched {np.sum(~is_new)} of the 120 rows" in said and f"It lacks the other {is_new.sum()}." in said
    written = pd.read_csv("aligned.csv")
    assert (written["uncrumple_moved"].isna() == is_new).all()
    assert written["uncrumple_moved"].mean() < 0.2
    np.testing.assert_allclose(written["uncrumple_moved"], moves("name", "Sample"), rtol=1e-6)


def test_numbers_that_count_the_rows_give_way_to_those_that_name_them(run, table):
    table = table.drop(columns="name").assign(id=np.arange(150) + 5000)
    table.to_csv("data.csv")
    run("embed data.csv --color group -o map.csv")
    table.sample(frac=1, random_state=0).reset_index(drop=True).to_csv("other.csv")
    assert "by 'id'" in run(ALIGN).output
    assert moves("id", "id").mean() < 0.2


@pytest.mark.parametrize("counted", [False, True])
def test_rows_without_names_must_be_in_the_same_order(run, table, counted):
    table = table.drop(columns="name")
    table.to_csv("data.csv", index=counted)
    run("embed data.csv --color group -o map.csv")
    table.sample(frac=1, random_state=0).reset_index(drop=True).to_csv("other.csv", index=counted)
    assert "different orders, to judge by 'group'" in run(ALIGN, status=2).output


def test_an_array_is_matched_by_position(run, other):
    np.save("other.npy", other[list("abc")])
    assert "matched by position" in run("embed other.npy --align-to map.csv -o aligned.npy").output
    before = pd.read_csv("map.csv")[AXES].to_numpy()
    np.testing.assert_allclose(
        np.load("aligned.npy"), Uncrumple(random_state=0).fit_transform(np.load("other.npy"), align_to=before)
    )
    np.save("fewer.npy", other[list("abc")][:100])
    assert "100 rows and map.csv has 150" in run("embed fewer.npy --align-to map.csv", status=2).output


def test_the_maps_headings_may_be_in_capitals(run, other):
    other.to_csv("other.csv", index=False)
    pd.read_csv("map.csv").rename(columns=str.upper).to_csv("map.csv", index=False)
    assert "Matched 150 of the 150 rows" in run(ALIGN).output


def test_a_row_that_is_dropped_has_no_move(run, other):
    other.loc[7, "a"] = np.nan
    other.to_csv("other.csv", index=False)
    run(f"{ALIGN} --missing drop")
    assert np.flatnonzero(pd.read_csv("aligned.csv")["uncrumple_moved"].isna()).tolist() == [7]
    assert np.nanmean(moves()) < 0.2


def test_anyones_map_in_an_anndata_file_will_do(run, table):
    earlier = 100 + np.eye(3, 2)[table["group"]] + np.random.default_rng(0).normal(0, 0.1, (150, 2))
    cells = anndata.AnnData(table[list("abc")].to_numpy(), obsm={"X_umap": earlier})
    cells.write_h5ad("cells.h5ad")
    run("embed cells.h5ad --align-to cells.h5ad --map-key X_umap -o aligned.h5ad")
    aligned = anndata.read_h5ad("aligned.h5ad")
    assert np.abs(aligned.obsm["X_uncrumple"] - earlier).mean() < 0.2
    assert aligned.obs["uncrumple_moved"].notna().all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (ALIGN, "no name is in both"),
        (f"{ALIGN} --n-components 3", "map.csv has 2 columns of numbers, and the new map is to have 3"),
        (f"{ALIGN} --method mrtg", "mrtg has no option --align-to"),
        ("embed other.csv --map-key X_umap", "how to read the map of --align-to"),
        ("embed other.csv --align-to map.csv -o map.csv", "inputs are never overwritten"),
    ],
)
def test_what_cannot_be_aligned_is_refused(run, other, line, message):
    other.assign(name="x" + other["name"]).to_csv("other.csv", index=False)
    assert message in run(line, status=2).output


def test_a_repeated_name_does_not_fall_back_on_positions(run, other):
    other.loc[0, "name"] = "r1"
    other.drop(columns="group").sample(frac=1, random_state=0).to_csv("other.csv", index=False)
    assert "a name in 'name' twice" in run("embed other.csv --align-to map.csv", status=2).output
