"""Maps line up with their input, and nothing on disk is lost."""

import errno
import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

from uncrumple._io import writing
from uncrumple._io.maps import read_map

EMBEDDING = np.array([[0.1, 2], [np.nan, np.nan], [3, -4e-9]])
CARRIED = pd.DataFrame({"name": ["a", "b", "c"], "kind": ["é", None, "x,y"], "size": [1, 2, 3]})
SOURCE = Path("in.csv")


@pytest.mark.parametrize("carried", [CARRIED, pd.DataFrame()], ids=["carried", "bare"])
@pytest.mark.parametrize("name", ["m.csv", "m.tsv", "m.CSV.gz", "m.parquet", "m.npy", "m.h5ad"])
def test_maps_round_trip(tmp_path, monkeypatch, name, carried):
    monkeypatch.setattr(writing, "_ROWS_AT_ONCE", 2)
    writing.write_map(tmp_path / name, EMBEDDING, carried, SOURCE)
    np.testing.assert_array_equal(read_map(tmp_path / name).embedding, EMBEDDING)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_other_programs_read_the_maps(tmp_path):
    for name, reader in [("m.csv", pd.read_csv), ("m.parquet", pd.read_parquet)]:
        writing.write_map(tmp_path / name, EMBEDDING, CARRIED, SOURCE)
        frame = reader(tmp_path / name)
        assert list(frame) == ["uncrumple0", "uncrumple1", "name", "kind", "size"]
        assert frame["kind"].fillna("").tolist() == ["é", "", "x,y"]
    writing.write_map(tmp_path / "m.h5ad", EMBEDDING, CARRIED, SOURCE)
    adata = anndata.read_h5ad(tmp_path / "m.h5ad")
    assert (list(adata.obs_names), adata.obs["size"].tolist()) == (["a", "b", "c"], [1, 2, 3])


@pytest.mark.parametrize("names", [("in.csv", "m.csv"), ("in.csv", "m.h5ad"), ("in.h5ad", "m.h5ad")])
def test_added_columns_replace_those_of_their_name(tmp_path, names):
    source, output = (tmp_path / name for name in names)
    anndata.AnnData(np.eye(3), CARRIED.set_index("name").fillna("")).write_h5ad(tmp_path / "in.h5ad")
    added = pd.DataFrame({"kind": ["T", None, "B"], "confidence": [0.5, np.nan, 1]})
    writing.write_map(output, EMBEDDING, CARRIED, source, added=added)
    frame = pd.read_csv(output) if output.suffix == ".csv" else anndata.read_h5ad(output).obs.reset_index(drop=True)
    assert frame["kind"].dropna().to_dict() == {0: "T", 2: "B"}
    np.testing.assert_array_equal(frame[["confidence", "size"]], [[0.5, 1], [np.nan, 2], [1, 3]])


@pytest.mark.parametrize(("option", "name"), [("layer", "noisy"), ("use_rep", "X_pca"), ("use_rep", "X")])
def test_only_the_chosen_matrix_of_an_h5ad_is_rewritten(load, tmp_path, option, name):
    anndata.AnnData(np.eye(3), layers={"noisy": np.eye(3)}, obsm={"X_pca": np.eye(3)}).write_h5ad(tmp_path / "in.h5ad")
    load("in.h5ad", **{option: name}).rewrite(tmp_path / "out.h5ad", 2 * np.eye(3))
    written = anndata.read_h5ad(tmp_path / "out.h5ad")
    traces = {"noisy": written.layers["noisy"].trace(), "X_pca": written.obsm["X_pca"].trace(), "X": written.X.trace()}
    assert traces == dict.fromkeys(traces, 3) | {name: 6}


def test_formulas_stay_text(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+A1", "-A1", "\t=A1", "-1.5", "+", "plain"]
    carried = pd.DataFrame({"=head": cells, "category": pd.Categorical(cells)})
    writing.write_map(tmp_path / "m.csv", np.zeros((8, 1)), carried, SOURCE)
    frame = pd.read_csv(tmp_path / "m.csv")
    assert frame["'=head"].tolist() == frame["category"].tolist() == ["'" + cell for cell in cells[:5]] + cells[5:]


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch, failure):
    def fail_midway(*_):
        yield pd.DataFrame(EMBEDDING).add_prefix("uncrumple")
        raise failure

    (tmp_path / "m.csv").write_text("earlier")
    monkeypatch.setattr(writing, "_frames", fail_midway)
    with pytest.raises(type(failure)):
        writing.write_map(tmp_path / "m.csv", EMBEDDING, CARRIED, SOURCE)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["in.csv"], "never overwritten"),
        (["link.csv"], "never overwritten"),
        (["hard.csv"], "never overwritten"),
        (["tenx/barcodes.tsv"], "never overwritten"),
        (["absent/m.csv"], "No such file or directory"),
        (["folder.csv"], "not an ordinary file"),
        (["m.doc"], "must end in"),
        (["m.npy.gz"], "must end in"),
        (["m.csv", "m.csv"], "two outputs"),
    ],
)
def test_bad_outputs_are_refused(tmp_path, names, message):
    for folder in ("tenx", "folder.csv"):
        (tmp_path / folder).mkdir()
    for name in ("in.csv", "tenx/barcodes.tsv"):
        (tmp_path / name).touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    os.link(tmp_path / "in.csv", tmp_path / "hard.csv")
    with pytest.raises(ValueError, match=message):
        writing.check_outputs(
            [(tmp_path / name, writing.TABLE_FORMATS) for name in names], [tmp_path / "in.csv", tmp_path / "tenx"]
        )
