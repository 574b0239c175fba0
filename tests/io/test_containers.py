"""What workbooks, Parquet, MATLAB and HDF5 files say about their contents is heeded."""

import json
import tracemalloc

import dask.dataframe
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from uncrumple._arrays.sources import dense_if_loadable, in_memory

VALUES = np.random.default_rng(0).normal(10, 2, (24, 3)).round(3)
TABLE = pd.DataFrame(VALUES, columns=list("abc"))
CODES = [None, *(1234567890123456790 + 7 * row for row in range(23))]


def test_parquets_index_and_categories_are_carried(load, tmp_path, either_way):
    index = pd.MultiIndex.from_arrays([[0.5, 2.5] * 12, [7, 7, 3] * 8], names=["depth", None])
    TABLE.assign(dose=pd.Categorical([0.1, 10] * 12)).set_axis(index).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_array_equal(in_memory(load("a.parquet").points), VALUES)


def test_identifiers_with_a_gap_keep_their_digits(load, tmp_path):
    TABLE.assign(post=pd.array(CODES)).to_parquet(tmp_path / "a.parquet")
    records = [row | {"post": code} for row, code in zip(TABLE.to_dict("records"), CODES, strict=True)]
    for dataset in (load("a.parquet"), load("a.json", json.dumps(records))):
        assert dataset.carried["post"].tolist()[1:] == CODES[1:]


def test_pandas_reads_rewritten_whole_numbers_as_fractions(load, tmp_path):
    TABLE.round().astype("Int64").to_parquet(tmp_path / "a.parquet")
    load("a.parquet").rewrite(tmp_path / "out.parquet", VALUES)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), TABLE)


def test_a_dask_frames_parts_are_read_in_order(load, tmp_path, either_way):
    dask.dataframe.from_pandas(TABLE, npartitions=12).to_parquet(tmp_path / "parts", write_metadata_file=True)
    (tmp_path / "parts" / "._part.0.parquet").write_text("resource fork")
    np.testing.assert_array_equal(in_memory(load("parts").points), VALUES)


def test_partition_folders_become_a_carried_column(load, tmp_path, either_way):
    TABLE.assign(year=[2023] * 10 + [2024] * 14).to_parquet(tmp_path / "a.parquet", partition_cols=["year"])
    dataset = load("a.parquet")
    np.testing.assert_array_equal(in_memory(dataset.points), VALUES)
    assert dataset.carried["year"].tolist() == ["2023"] * 10 + ["2024"] * 14


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


ROWS = [list("abc"), *VALUES.tolist()]


def test_notes_before_the_data_are_passed_over(load, tmp_path):
    notes = [["About"], ["Year", 2020], ["Version", 2], ["Site", "north"]]
    workbook(notes=notes, data=ROWS, more=ROWS * 9).save(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(load("a.xlsx").points, VALUES)


@pytest.mark.slow
@pytest.mark.parametrize(("place", "value"), [("XFD20000", "x"), ("ZZ3", 7), ("B20000", 7), ("A20000", "end")])
def test_a_stray_cell_costs_no_memory(load, tmp_path, place, value):
    book = workbook(data=ROWS)
    book["data"][place] = value
    book.save(tmp_path / "a.xlsx")
    tracemalloc.start()
    dataset = load("a.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(dataset.points, VALUES)
    assert peak < 30e6
    assert "Skipped" in "".join(dataset.notes)


def test_a_sheets_numbers_keep_their_value_beside_text_with_decimal_commas(load, tmp_path):
    workbook(data=[["a", "b"], [1.234, "0,5"], [2, "1,25"], [3.125, "7,5"]]).save(tmp_path / "a.xlsx")
    assert load("a.xlsx").points.tolist() == [[1.234, 0.5], [2, 1.25], [3.125, 7.5]]


def test_matlab_variables_keep_their_classes(load, tmp_path):
    others = {"y": np.arange(24, dtype=np.uint8), "flag": np.array([True]), "gain": np.array([1 + 2j])}
    scipy.io.savemat(path := tmp_path / "a.mat", {"X": VALUES.astype(np.uint8)} | others)
    # MATLAB stores whole doubles as bytes, under the class double.
    content = path.read_bytes()
    flags = bytes([6, 0, 0, 0, 8, 0, 0, 0, 9, 0])
    assert content.count(flags) == 2
    path.write_bytes(content.replace(flags, flags[:8] + bytes([6, 0])))
    load("a.mat").rewrite(tmp_path / "out.mat", VALUES)
    assert scipy.io.whosmat(tmp_path / "out.mat") == scipy.io.whosmat(path)
    again = scipy.io.loadmat(tmp_path / "out.mat")
    np.testing.assert_array_equal(again["X"], VALUES)
    assert again["gain"] == 1 + 2j


def test_matlab_73_cells_text_and_sparse_matrices(load, tmp_path):
    kinds = ["crête", "valley"] * 12
    matrix = sparse.csc_matrix(VALUES * (VALUES > 10))

    def text(file, name, rows):
        file[name] = np.array([list(map(ord, row.ljust(max(map(len, rows))))) for row in rows], np.uint16).T
        file[name].attrs["MATLAB_class"] = np.bytes_("char")
        return file[name].ref

    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.update({"X/data": matrix.data, "X/ir": matrix.indices.astype("u8"), "X/jc": matrix.indptr.astype("u8")})
        file["X"].attrs["MATLAB_sparse"] = np.uint64(24)
        references = [text(file, f"#refs#/{at}", [kind]) for at, kind in enumerate(kinds)]
        file.create_dataset("cells", data=[references], dtype=h5py.ref_dtype)
        text(file, "chars", kinds)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    dataset = load("a.mat")
    np.testing.assert_array_equal(dense_if_loadable(dataset.points), matrix.toarray())
    assert dataset.carried["cells"].tolist() == dataset.carried["chars"].tolist() == kinds


def test_masked_values_are_missing(load, tmp_path):
    masked = np.ma.masked_greater(VALUES, 13)
    np.savez(tmp_path / "a.npz", data=masked.data, mask=masked.mask)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"] = masked.filled(-1)
        file["X"].attrs["_FillValue"] = -1.0
    for name in ("a.npz", "a.h5"):
        np.testing.assert_array_equal(load(name).points, masked.filled(np.nan))
