"""Tables that other programs export give the values that those programs meant."""

import base64
import struct
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import zarr
from scipy import sparse
from scipy.spatial.distance import cdist

from uncrumple._arrays.sources import in_memory
from uncrumple._cli.known import RoleColumns
from uncrumple._io import writing
from uncrumple._io.maps import read_map
from uncrumple._io.missing import Usable

RNG = np.random.default_rng(5)
VALUES = RNG.normal(10, 2, (30, 4)).round(2)
TABLE = pd.DataFrame(VALUES, columns=list("abcd"))
NAMES = [f"s{row}" for row in range(30)]
TIMES = np.arange(30) / 5


def lines(*columns, sep=" "):
    return "".join(sep.join(map(str, row)) + "\n" for row in np.column_stack(columns).tolist())


XVG = '# gmx\n@    title "Distance"\n@    xaxis  label "Time (ps)"\n@    yaxis  label "nm"\n@TYPE xy\n'
LEGENDS = "".join(f'@ s{at} legend "{name}"\n' for at, name in enumerate("abcd"))


@pytest.mark.parametrize(
    "body",
    [
        lines(TIMES, VALUES),
        lines(TIMES, VALUES) + "&\n",
        "".join(f"@target G0.S{at}\n{lines(TIMES, column)}&\n" for at, column in enumerate(VALUES.T)),
        lines(TIMES[:12], VALUES[:12]) + "&\n" + lines(TIMES[12:], VALUES[12:]),
    ],
    ids=["one set", "closed", "a set to a column", "sets in a row"],
)
def test_gromacs(load, body):
    dataset = load("a.xvg", XVG + LEGENDS + body)
    np.testing.assert_array_equal(dataset.points, VALUES)
    assert (dataset.names, dataset.typed("Time (ps)").tolist()) == (list("abcd"), TIMES.tolist())


def test_an_x_axis_that_is_no_clock_is_a_feature(load, tmp_path):
    content = XVG.replace("Time (ps)", "PC 1") + lines(VALUES[:, :2]) + "&\n"
    dataset = load("a.xvg", content)
    assert dataset.names == ["PC 1", "nm"]
    dataset.rewrite(tmp_path / "out.xvg", dataset.points)
    assert (tmp_path / "out.xvg").read_text() == content


def test_a_plumed_restart_may_reorder_its_fields_but_not_change_them(load, tmp_path):
    first = "#! FIELDS time a b c d\n" + lines(TIMES[:12], VALUES[:12])
    second = lines(TIMES[12:], VALUES[12:, [1, 2, 0, 3]])
    dataset = load("COLVAR", first + "#! FIELDS time b c a d\n#! SET min_a -pi\n" + second)
    dataset.rewrite(tmp_path / "OUT", dataset.points)
    for points in (dataset.points, load("OUT").points):
        np.testing.assert_array_equal(points, VALUES)
    with pytest.raises(ValueError, match="line 14 has other FIELDS"):
        load("COLVAR", first + "#! FIELDS time b c a e\n" + second)


def numbered(stem, count, first=1):
    return pd.DataFrame(RNG.normal(size=(30, count)), columns=[f"{stem}{at + first}" for at in range(count)])


ABOUT = pd.DataFrame({"nCount_RNA": RNG.integers(900, 5000, 30), "percent.mt": VALUES[:, 0], "seurat_clusters": 3})


@pytest.mark.parametrize(("stem", "count"), [("PC_", 10), ("PC", 3), ("harmony_", 5), ("V", 12)])
def test_a_numbered_family_is_the_features(load, stem, count):
    family = numbered(stem, count)
    dataset = load("a.csv", ABOUT.join(family).join(numbered("UMAP_", 2)).set_axis(NAMES).to_csv())
    assert dataset.names == list(family)
    assert "--columns" in dataset.notes[0]
    assert load("a.csv", exclude=(f"{stem}2",)).names == list(family.drop(columns=f"{stem}2"))
    assert load("a.csv", columns=(f"percent.mt,{stem}*",)).names == ["percent.mt", *family]


@pytest.mark.parametrize(
    "others",
    [
        numbered("s", 6),
        pd.DataFrame(np.eye(15, dtype=int)[np.arange(30) % 15]).add_prefix("soil"),
        numbered("PC", 3).join(numbered("CD", 60).iloc[:, ::2]).join(numbered("IL", 9)),
    ],
    ids=["a few", "one-hot", "covariates"],
)
def test_not_every_numbering_is_a_family(load, others):
    assert load("a.csv", TABLE.join(others).to_csv(index=False)).names == [*TABLE, *others]


def test_a_sample_outside_the_numbering_stays_a_point(load):
    assert len(load("a.csv", numbered("s", 12).assign(control=VALUES[:, 0]).to_csv(), transpose=True).points) == 13


@pytest.mark.parametrize("is_sorted", [False, True])
def test_words_that_sound_like_labels_are_counted(load, is_sorted):
    words = ["the", "case", "class", "date", "id", *(f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")]
    counts = pd.DataFrame(RNG.poisson(2, (30, len(words))), columns=sorted(words) if is_sorted else words)
    table = counts if is_sorted else counts.assign(label=[0, 1] * 15)
    assert load("a.csv", table.to_csv(index=False)).names == list(counts)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_dummies_are_features_and_flags_are_not(load, tmp_path, name):
    save = {"a.csv": pd.DataFrame.to_csv, "a.parquet": pd.DataFrame.to_parquet, "a.xlsx": pd.DataFrame.to_excel}[name]
    dummies = pd.get_dummies(TABLE.assign(colour=["red", "green", "blue"] * 10))
    save(dummies, tmp_path / name, index=False)
    np.testing.assert_array_equal(load(name).points, dummies.to_numpy(float))
    save(TABLE.assign(treated=TABLE.a > 9, passed=TABLE.b > 9), tmp_path / name, index=False)
    assert load(name).names == list("abcd")


@pytest.mark.parametrize("header", [False, True])
def test_a_table_of_truths_alone(load, header):
    np.testing.assert_array_equal(load("a.csv", (TABLE > 10).to_csv(index=False, header=header)).points, VALUES > 10)


@pytest.mark.parametrize("negative", ["({:.2f})", "{:.2f}-", "(${:.2f})", "-{:.3E}"])
def test_spellings_of_numbers(load, tmp_path, negative):
    signed = (VALUES - 11).round(2)
    positive = negative.strip("()-")
    cells = [[(negative if value < 0 else positive).format(abs(value)) for value in row] for row in signed]
    for head, sep in [("a,b,c,d\n", ","), ("", "  ")]:
        dataset = load("a.txt", head + lines(cells, sep=sep).replace("E", "D"))
        dataset.rewrite(tmp_path / "out.txt", -signed)
        np.testing.assert_array_equal([dataset.points, -load("out.txt").points], [signed, signed])


@pytest.mark.parametrize("limit", ["<0.5", "ND"])
def test_a_column_that_is_mostly_below_its_limit_is_not_dropped(load, limit):
    content = TABLE.assign(lead=[limit] * 25 + [0.7, 1.2, 3, 0.9, 2]).to_csv(index=False)
    with pytest.raises(ValueError, match=f"--na-values '{limit}'"):
        load("a.csv", content)
    assert load("a.csv", TABLE.assign(age=["<20", "20-40", ">40"] * 10).to_csv(index=False)).names == list("abcd")


def test_distances_are_refused(load, tmp_path, streaming):
    distances = cdist(VALUES, VALUES)
    pd.DataFrame(distances.round(3), *[["ctrl", *NAMES[1:]]] * 2).to_csv(tmp_path / "a.csv")
    np.save(tmp_path / "a.npy", distances)
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_matrix(distances * (distances < 4)))
    for name in ("a.csv", "a.npy", "a.npz"):
        with pytest.raises(ValueError, match="square matrix of distances"):
            load(name)
    assert load("a.npy", columns=("*",)).points.shape == (30, 30)
    np.save(tmp_path / "a.npy", distances[::-1])
    assert load("a.npy").points.shape == (30, 30)


def test_a_hidden_sheet_is_read_only_by_name(load, tmp_path):
    book = openpyxl.Workbook()
    for sheet, values in [(book.active, 3 * VALUES), (book.create_sheet("data"), VALUES)]:
        for row in values.tolist():
            sheet.append(row)
    book["Sheet"].sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(load("a.xlsx").points, VALUES)
    np.testing.assert_allclose(load("a.xlsx", key="Sheet").points, 3 * VALUES)


@pytest.mark.parametrize("orient", ["index", "columns", "split", "table"])
def test_json_keeps_its_rows_and_their_names(load, orient):
    table = TABLE.set_axis(NAMES)
    mixed = load("a.json", table.assign(kind="x").to_json(orient=orient))
    plain = load("a.json", table.to_json(orient=orient), orient="index" if orient == "index" else None)
    for dataset in (mixed, plain):
        np.testing.assert_array_equal(dataset.points, VALUES)
        assert dataset.carried["index"].tolist() == NAMES


@pytest.mark.parametrize("columns", [list("abcd"), range(4)])
def test_json_that_could_be_either_way_is_a_question(load, columns):
    with pytest.raises(ValueError, match="--orient index or --orient columns"):
        load("a.json", pd.DataFrame(VALUES, NAMES, columns).to_json(orient="index"))
    np.testing.assert_array_equal(load("a.json", orient="columns").points, VALUES.T)


def test_a_named_range_in_parquet_is_carried(load, tmp_path, either_way):
    TABLE.set_axis(pd.RangeIndex(100, 160, 2, name="depth")).to_parquet(tmp_path / "a.parquet")
    dataset = load("a.parquet")
    np.testing.assert_array_equal(in_memory(dataset.points), VALUES)
    assert dataset.carried["depth"].tolist() == list(range(100, 160, 2))


@pytest.mark.parametrize("version", [2, 3] if int(zarr.__version__[0]) > 2 else [2])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_xarrays_packed_values_in_zarr(load, tmp_path, version, dtype):
    options = {"zarr_format": version} if int(zarr.__version__[0]) > 2 else {}
    fill = -9999 if version == 2 else 0
    array = zarr.open_array(tmp_path / "a.zarr", mode="w", shape=(30, 4), dtype=dtype, fill_value=fill, **options)
    array[:] = np.where(VALUES > 13, -9999, ((VALUES - 10) * 100).round())
    mark = -9999 if dtype == "i2" else base64.b64encode(struct.pack("<d", -9999)).decode()
    array.attrs.update({"_ARRAY_DIMENSIONS": ["t", "x"]} if version == 2 else {"_FillValue": mark})
    array.attrs.update({"scale_factor": 0.01, "add_offset": 10})
    np.testing.assert_allclose(load("a.zarr").points, np.where(VALUES > 13, np.nan, VALUES), rtol=1e-6)


def test_a_pts_file_of_several_scans(load, tmp_path):
    content = "12\n" + lines(VALUES[:12]) + "18\n" + lines(VALUES[12:])
    dataset = load("a.pts", content)
    np.testing.assert_array_equal(dataset.points, VALUES[:, :3])
    dataset.rewrite(tmp_path / "out.pts", dataset.points)
    assert (tmp_path / "out.pts").read_text() == content


def test_a_ply_colour_printed_as_a_fraction(load):
    head = "ply\nformat ascii 1.0\nelement vertex 1\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    assert load("a.ply", head + "property uchar red\nend_header\n1 2 3 255.000000\n").carried["red"][0] == 255


def test_a_matlab_matrix_in_a_struct(load, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"data": {"run": {"X": VALUES}, "y": np.arange(30), "rate": 5}})
    dataset = load("a.mat")
    np.testing.assert_array_equal(dataset.points, VALUES)
    assert dataset.carried["data/y"].tolist() == list(range(30))
    scipy.io.savemat(tmp_path / "a.mat", {"X": VALUES, "settings": {"turn": np.eye(3)}})
    assert (load("a.mat").points.shape, load("a.mat", key="settings/turn").points.shape) == ((30, 4), (3, 3))


def test_a_matlab_object_is_passed_over_and_kept(load, tmp_path):
    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("=II", kind, 0)) + b"".join(parts))

    pointer = matrix(13, element(5, struct.pack("=ii", 6, 1)), element(1, b""), element(6, bytes(24)))
    stamp = matrix(17, *(element(1, word) for word in (b"when", b"MCOS", b"datetime")), pointer)
    scipy.io.savemat(tmp_path / "a.mat", {"X": VALUES})
    load("a.mat", (tmp_path / "a.mat").read_bytes() + 2 * stamp).rewrite(tmp_path / "out.mat", VALUES + 1)
    np.testing.assert_array_equal(load("out.mat").points, VALUES + 1)
    assert (tmp_path / "out.mat").read_bytes().endswith(stamp)


def test_a_table_may_begin_like_a_bitmap(load):
    assert load("a.csv", TABLE.rename(columns={"a": "BMI"}).to_csv(index=False)).names[0] == "BMI"


@pytest.mark.parametrize("flag", ["batch", "sequence", "groups", "y"])
def test_names_that_differ_in_a_zero(load, flag):
    dataset = load("a.csv", TABLE.assign(version=["1.1", "1.10"] * 15).to_csv(index=False), labels=("version",))
    known = RoleColumns(**{flag: ("version",) if flag == "y" else "version"}).read(dataset, Usable(dataset.points))
    assert getattr(known, flag).tolist() == dataset.typed("version").tolist() == ["1.1", "1.10"] * 15


def test_row_names_and_transferred_labels_keep_their_zeros(load, tmp_path):
    codes = [f"1.{row}" for row in range(30)]
    dataset = load("a.csv", TABLE.assign(secret=NAMES, sample_id=codes).to_csv(index=False), exclude=("secret",))
    assert (dataset.excluded, dataset.row_names(np.arange(30)).tolist()) == (("secret",), codes)
    assert list(read_map(tmp_path / "a.csv", label="sample_id").carried["sample_id"]) == codes


def test_excluded_columns_of_a_matrix_are_recorded(load, tmp_path):
    np.savez(tmp_path / "a.npz", X=VALUES, patient=NAMES)
    dataset = load("a.npz", exclude=("patient,-1",))
    assert (dataset.excluded, dataset.points.shape) == (("patient", "column3"), (30, 3))


CELLS = ["-/-", "+/+", "=1+1", "@a", "'-/-", "''=x", "'tis", "NA", "None", "-1.5"] * 3


@pytest.mark.parametrize("name", ["m.csv", "m.tsv"])
def test_what_we_write_we_read_back(load, tmp_path, parser, name):
    writing.write_map(tmp_path / name, VALUES[:, :2], pd.DataFrame({"-type": CELLS}), Path("a.csv"))
    load(name).rewrite(tmp_path / f"again-{name}", VALUES[:, 2:])
    for path in (tmp_path / name, tmp_path / f"again-{name}"):
        assert read_map(path).carried["-type"].tolist() == CELLS
        assert [line.replace("\t", ",").split(",")[2] for line in path.read_text().splitlines()[:4]] == [
            "'" + cell for cell in ["-type", *CELLS[:3]]
        ]
