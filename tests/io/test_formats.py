"""Each format is written by an outside library, read by us, rewritten by us and read by that library again."""

import gzip
import json
import pickle
import sys
import zipfile

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import zarr
from scipy import sparse

from uncrumple._arrays.sources import StoredRows, dense_if_loadable, in_memory
from uncrumple._limits import MAX_COLUMNS, MAX_ROWS

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(40, 4))
COUNTS = RNG.poisson(0.7, (40, 60)).astype(np.float32)
FRAME = pd.DataFrame(VALUES, columns=list("abcd")).assign(kind=["x", "y"] * 20)
GENES, CELLS = [f"g{at}" for at in range(60)], [f"c{at}" for at in range(40)]


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"] = VALUES.T
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_cells(path, matrix=COUNTS):
    adata = anndata.AnnData(matrix, pd.DataFrame({"kind": FRAME["kind"].tolist()}, CELLS), pd.DataFrame(index=GENES))
    adata.obsm["X_pca"], adata.layers["twice"] = VALUES, sparse.csc_matrix(2 * COUNTS)
    adata.write_zarr(path) if path.suffix == ".zarr" else adata.write_h5ad(path)


WRITERS = {
    "a.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VALUES.astype(">f8"))),
    "images.npy": lambda path: np.save(path, VALUES.reshape(40, 2, 2)),
    "records.npy": lambda path: np.save(path, FRAME[list("abcd")].to_records(index=False)),
    "a.npz": lambda path: np.savez(path, X=VALUES, y=np.arange(40)),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(VALUES)),
    "a.mat": lambda path: scipy.io.savemat(path, {"X": VALUES, "y": np.arange(40)}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": sparse.csc_matrix(VALUES)}),
    "new.mat": save_mat73,
    "a.h5": lambda path: save_hdf5(path, **{"run/X": VALUES}),
    "a.zarr": lambda path: zarr.save_array(path, VALUES),
    "a.parquet": lambda path: FRAME.set_axis(np.arange(40)[::-1] * 2).to_parquet(path, row_group_size=7),
    "vectors.parquet": lambda path: FRAME.assign(vector=list(VALUES), a=0).to_parquet(path, row_group_size=7),
    "vectors.json": lambda path: path.write_text(json.dumps([{"n": 1, "vector": row} for row in VALUES.tolist()])),
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "rows.json": lambda path: path.write_text(json.dumps(VALUES.tolist())),
    "records.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("records"))),
    "lines.jsonl": lambda path: path.write_text("".join(json.dumps(row) + "\n\n" for row in FRAME.to_dict("records"))),
    "lines.json": lambda path: path.write_text("\n".join(map(json.dumps, VALUES.tolist()))),
    "index.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("index"))),
    "split.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("split"))),
    "columns.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    "nested.json": lambda path: path.write_text(json.dumps({"unit": "m", "points": VALUES.tolist()})),
    "a.h5ad": save_cells,
    "cells.zarr": save_cells,
}
STREAMED = ["vectors.parquet", "a.npy", "fortran.npy", "a.h5", "a.zarr", "a.parquet", "a.h5ad", "cells.zarr"]
READ_ONLY = ["vectors.parquet", "vectors.json", "records.npy", "sparse.npz", "new.mat", "a.h5", "a.zarr", "cells.zarr"]

pytestmark = pytest.mark.filterwarnings("ignore:.*[zZ]arr")


@pytest.mark.parametrize("name", WRITERS)
def test_reading_and_rewriting(load, tmp_path, name):
    WRITERS[name](tmp_path / name)
    dataset = load(name)
    np.testing.assert_allclose(dense_if_loadable(dataset.points), VALUES, rtol=1e-14)
    if name not in READ_ONLY:
        dataset.rewrite(tmp_path / f"out-{name}", VALUES + 1)
        again = load(f"out-{name}")
        np.testing.assert_allclose(again.points, VALUES + 1, rtol=1e-14)
        pd.testing.assert_frame_equal(again.carried, dataset.carried)


@pytest.mark.parametrize("name", STREAMED)
def test_large_files_stream(load, tmp_path, streaming, name):
    WRITERS[name](tmp_path / name)
    points = pickle.loads(pickle.dumps(load(name, columns=(), exclude=("1",)).points))
    assert isinstance(points, StoredRows)
    expected = VALUES[:, [0, 2, 3]]
    for rows in (slice(None), slice(5, 23), slice(9, 9), np.array([31, 2, 17, 2])):
        np.testing.assert_array_equal(points[rows], expected[rows])


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("zarr") and "lines" not in name])
def test_a_truncated_file_is_an_error_that_names_it(load, tmp_path, name):
    WRITERS[name](tmp_path / name)
    content = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match=name):
        load(name, content[: len(content) // 2])


def test_a_damaged_chunk_is_named(load, tmp_path, streaming):
    zarr.open_array(tmp_path / "a.zarr", mode="w", shape=(40, 4), chunks=(20, 4), dtype="f8")[:] = VALUES
    max(path for path in (tmp_path / "a.zarr").rglob("*0") if path.is_file()).write_bytes(b"damaged" * 10)
    with pytest.raises(ValueError, match="between rows 21 and 40"):
        load("a.zarr").points[:]


def test_several_arrays_need_a_key(load, tmp_path):
    np.savez(tmp_path / "a.npz", train=VALUES, test=VALUES[:5], kind=FRAME["kind"].to_numpy(str))
    with pytest.raises(ValueError, match=r"--key chooses among: train \(40 x 4\), test \(5 x 4\)"):
        load("a.npz")
    assert load("a.npz", key="test").points.shape == (5, 4)
    assert load("a.npz", key="train", labels=("kind",)).carried["kind"].tolist() == FRAME["kind"].tolist()
    assert load("a.npz", key="train", transpose=True).points.shape == (4, 40)


def test_a_label_column_of_a_matrix_survives_rewriting(load, tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    dataset = load("a.npy", labels=("-1",))
    np.testing.assert_array_equal(dataset.carried[dataset.labels[0]], VALUES[:, 3])
    dataset.rewrite(tmp_path / "out.npy", np.zeros((40, 3)))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), VALUES * [0, 0, 0, 1])


@pytest.mark.parametrize("array", [np.array([{}, {}]), np.array(["a", "b"]), VALUES * 1j, np.empty((0, 3))])
def test_arrays_that_are_not_real_numbers(load, tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=r"not real numbers|no rows"):
        load("a.npy")


@pytest.mark.parametrize("shape", [(MAX_ROWS + 1, 3), (10, MAX_COLUMNS + 1)])
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.zarr", "a.h5"])
def test_oversize_files_are_refused_from_their_headers(load, tmp_path, name, shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    if name == "a.zarr":
        zarr.open_array(tmp_path / name, mode="w", shape=shape, chunks=(2, 2), dtype="f8")
    elif name == "a.h5":
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("X", shape, "f8", chunks=(2, 2))
    elif name == "a.npz":
        with zipfile.ZipFile(tmp_path / name, "w") as archive, archive.open("X.npy", "w") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
    else:
        with (tmp_path / name).open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(ValueError, match="the limit is"):
        load(name)


def test_a_missing_extra_names_the_install_command(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[scans\]"'):
        load("a.las", b"")


def test_an_option_for_another_format_is_refused(load):
    with pytest.raises(ValueError, match="--layer does not apply"):
        load("a.csv", "x\n1\n", layer="counts")


def test_a_workbook_keeps_its_other_cells_and_sheets(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("data")
    for row in [["Title"], [], ["name", "x", "y"], ["=1+1", 1.5, 2], [], ["b\nc", 2.5, 7], ["d", 0.5, 1]]:
        sheet.append(row)
    sheet["A4"].data_type = "s"
    book.save(tmp_path / "a.xlsx")
    load("a.xlsx", key="data", columns=("x",)).rewrite(tmp_path / "out.xlsx", np.array([[10.0], [20.0], [30.0]]))
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert [cell.value for cell in book["data"]["B"]] == [None, None, "x", 10, None, 20, 30]
    assert (book["data"]["A4"].data_type, book["data"]["A6"].value, book["Sheet"]["A1"].value) == ("s", "b\nc", "notes")


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_matrices(load, tmp_path, streaming, kind):
    save_cells(tmp_path / "a.h5ad", kind(COUNTS))
    genes = load("a.h5ad", use_rep="X", labels=("kind",))
    assert sparse.issparse(in_memory(genes.points)) == (kind is not np.asarray)
    np.testing.assert_array_equal(dense_if_loadable(in_memory(genes.points)), COUNTS)
    assert (genes.names, genes.labels, genes.carried["cell"].tolist()) == (GENES, ["kind"], CELLS)
    np.testing.assert_array_equal(dense_if_loadable(load("a.h5ad", layer="twice").points), 2 * COUNTS)
    np.testing.assert_array_equal(load("a.h5ad", labels=("g7",)).carried["g7"], COUNTS[:, 7])
    assert load("a.h5ad", model_columns=("g3", "g1")).names == ["g3", "g1"]
    with pytest.raises(ValueError, match="--use-rep chooses among: X, X_pca"):
        load("a.h5ad", use_rep="X_umap")


@pytest.mark.parametrize("version", [1, 3])
def test_tenx_folder(load, tmp_path, version):
    (folder := tmp_path / "counts").mkdir()
    scipy.io.mmwrite(folder / "matrix.mtx", sparse.coo_matrix(COUNTS.T.astype(int)))
    (folder / "barcodes.tsv").write_text("\n".join(CELLS))
    genes = pd.DataFrame({"id": range(60), "name": ["g1", *GENES[1:]]})
    if version == 1:
        genes.to_csv(folder / "genes.tsv", sep="\t", header=False, index=False)
    else:
        genes["type"] = ["Gene Expression"] * 58 + ["Antibody Capture"] * 2
        genes.to_csv(folder / "features.tsv", sep="\t", header=False, index=False)
        for path in list(folder.iterdir()):
            path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
    dataset = load("counts")
    np.testing.assert_array_equal(dataset.points.toarray(), COUNTS[:, : 60 if version == 1 else 58])
    assert (dataset.names[:2], dataset.carried["barcode"].tolist()) == (["g1", "g1-1"], CELLS)


@pytest.mark.parametrize("version", [2, 3])
def test_tenx_hdf5(load, tmp_path, version):
    stored = sparse.csc_matrix(COUNTS.T.astype(np.int32))
    members = {name: getattr(stored, name) for name in ("data", "indices", "indptr", "shape")}
    members["barcodes"] = np.array(CELLS, "S")
    members["gene_names" if version == 2 else "features/name"] = np.array(GENES, "S")
    if version == 3:
        members["features/feature_type"] = np.array(["Gene Expression"] * 60, "S")
    group = "hg19" if version == 2 else "matrix"
    save_hdf5(tmp_path / "a.h5", **{f"{group}/{name}": value for name, value in members.items()})
    dataset = load("a.h5")
    np.testing.assert_array_equal(dataset.points.toarray(), COUNTS)
    assert dataset.names == GENES
