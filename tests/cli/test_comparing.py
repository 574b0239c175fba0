"""`embed --compare`, and several files as one input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.io.test_cytometry import fcs
from uncrumple import Uncrumple, compare

N = 720
DONOR = np.arange(N) // 120
IS_NEW = (DONOR >= 3) & (np.arange(N) % 4 == 0)
VALUES = (np.random.default_rng(0).normal(size=(N, 4)) + 10 * np.outer(IS_NEW, [0, 1, 0, 0])).round(4)
CELLS = pd.DataFrame(VALUES, columns=list("abcd")).assign(arm=np.where(DONOR < 3, "sham", "drug"), donor=DONOR)


@pytest.fixture
def files(run):
    CELLS.to_csv("cells.csv", index=False)
    for donor, own in CELLS.groupby("donor"):
        own[list("abcd")].to_csv(f"d{donor}.csv", index=False)
    pd.DataFrame({"file": [f"d{at}.csv" for at in range(6)], "arm": ["sham"] * 3 + ["drug"] * 3}).to_csv(
        "sheet.csv", index=False
    )
    return " ".join(f"d{at}.csv" for at in range(6))


def test_the_command_gives_what_python_does(run, files):
    result = run("embed cells.csv --compare arm --sample donor --reference sham -o map.csv --plot map.png")
    found = compare(CELLS[list("abcd")], CELLS["arm"], sample=DONOR, reference="sham")
    assert "“b high” is new in drug" in str(found)
    assert result.stdout.endswith(f"\n{found}\n")
    written, table = pd.read_csv("map.csv"), pd.read_csv("map-regions.csv")
    np.testing.assert_allclose(written["uncrumple_enrichment"], found.enrichment, atol=1e-6)
    np.testing.assert_array_equal(written["uncrumple_region"] == "b high", IS_NEW)
    assert table.loc[0, ["name", "size", "change", "in_sham", "in_drug"]].tolist() == ["b high", 90, "new", 0, 90]
    assert Path("map.png").exists()


def test_files_and_a_sheet_give_what_one_table_does(run, files):
    run("embed cells.csv --compare arm --sample donor -o one.csv")
    run(f"embed {files} sheet.csv --samples sheet.csv --compare arm --sample file")
    one, joined = pd.read_csv("one.csv"), pd.read_csv("joined-map.csv")
    pd.testing.assert_frame_equal(joined.drop(columns="file"), one.drop(columns="donor"))
    assert joined["file"].tolist() == [f"d{at}.csv" for at in DONOR]


@pytest.mark.parametrize("name", ["none.csv", "none.parquet"])
def test_no_finding_gives_an_empty_table(run, files, name):
    result = run(f"embed d1.csv d0.csv --compare file --regions-table {name} -o - --plot map.png --report map.html")
    assert "No region differs between d0.csv and d1.csv" in result.stderr
    table = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(name)
    assert (len(table), table.columns[0]) == (0, "name")


def test_dropped_rows_keep_their_places(run):
    CELLS.assign(a=CELLS["a"].where(CELLS.index != 2)).to_csv("gaps.csv", index=False)
    run("embed gaps.csv --compare arm --exclude donor --missing drop -o map.csv")
    written = pd.read_csv("map.csv")
    assert np.flatnonzero(written["uncrumple_enrichment"].isna()).tolist() == [2]
    np.testing.assert_array_equal(written["uncrumple_region"].notna(), IS_NEW)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--compare arm --batch donor", "cannot be told from the batch"),
        ("--compare donor", "there are 6"),
        ("--sample donor", "Add --compare"),
        ("--compare arm --reference placebo", "'sham' or 'drug'"),
        ("--compare arm --labels donor --supervision 0.5", "could invent"),
        ("--compare arm --exclude arm", "hold its values"),
        ("--compare arm -o map.npy", "holds only the map"),
        ("--compare arm --regions-table cells.csv", "never overwritten"),
    ],
)
def test_refusals_come_before_the_fit(run, files, flags, message):
    result = run(f"embed cells.csv {flags}", status=2)
    assert message in result.stderr
    assert "Finding" not in result.stderr


def test_columns_are_matched_by_name_and_cells_keep_their_spelling(run):
    CELLS[:100].drop(columns="donor").assign(id=range(100)).to_csv("one.csv", index=False)
    other = CELLS[100:200][list("dcba")].rename(columns=str.upper).assign(ID=[f"{at:04}" for at in range(100)])
    other.to_csv("other.tsv", sep="\t", index=False)
    CELLS[:200][list("abcd")].to_csv("both.csv", index=False)
    result = run("embed one.csv other.tsv --color arm -o map.csv")
    run("embed both.csv")
    assert "other.tsv has no column 'arm'" in result.stderr
    written = pd.read_csv("map.csv", dtype={"id": str})
    np.testing.assert_array_equal(written.iloc[:, :2], pd.read_csv("both-map.csv"))
    assert written["id"].iloc[[7, 107]].tolist() == ["7", "0007"]
    assert written["arm"].notna().tolist() == [True] * 100 + [False] * 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.drop(columns="c"), "odd.csv has no column 'c', which is a feature of d0.csv"),
        (lambda own: own.assign(e=own["a"] ** 2), "d0.csv has no column 'e', which is a feature of odd.csv"),
        (lambda own: own.assign(c="none given"), "'c' is a feature of d0.csv, but in odd.csv"),
        (lambda own: own.assign(c=own["c"].where(own.index != 4)), "data row 5 of odd.csv, column 'c'"),
    ],
)
def test_a_mismatch_names_the_file_and_the_column(run, files, change, message):
    change(pd.read_csv("d1.csv")).to_csv("odd.csv", index=False)
    assert message in run("embed d0.csv odd.csv", status=2).stderr
    run("embed d0.csv odd.csv --exclude c" + ",e" * ("'e'" in message))


def test_a_feature_of_words_must_be_in_every_file(run, files):
    pd.read_csv("d1.csv").assign(plan=["paid", "trial"] * 60).to_csv("odd.csv", index=False)
    assert "d0.csv has no column 'plan'" in run("embed d0.csv odd.csv --records", status=2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d0.csv ./d0.csv", "given twice"),
        ("d0.csv -", "Standard input"),
        ("d0.csv bare.npy", "d0.csv names its columns and bare.npy does not"),
        ("bare.npy narrow.npy", "narrow.npy has 3 feature columns"),
        ("d0.csv d1.csv --metric precomputed", "takes one file"),
        ("d0.csv d1.csv --exclude e", "no column 'e'"),
        ("d0.csv d1.csv --color e", "no column 'e'"),
        ("d0.csv d1.csv -o d1.csv", "never overwritten"),
        ("d0.csv d1.csv --samples sheet.csv -o sheet.csv", "never overwritten"),
        ("d0.csv cells.csv --samples sheet.csv", "no row for cells.csv"),
        ("d0.csv d1.csv --samples twice.csv", "several rows for d1.csv"),
        ("d0.csv d1.csv --samples clash.csv", "have a column 'a' already"),
    ],
)
def test_files_that_cannot_be_joined(run, files, line, message):
    np.save("bare.npy", VALUES)
    np.save("narrow.npy", VALUES[:, :3])
    Path("twice.csv").write_text("file,arm\nd0.csv,x\nd1.csv,y\nd1.csv,z\n")
    Path("clash.csv").write_text("file,a\nd0.csv,x\nd1.csv,y\n")
    assert message in run(f"embed {line}", status=2).stderr


@pytest.mark.parametrize(
    "sheet",
    [
        "file,arm,cage\nd0.csv,sham,07\nd1.csv,drug,8\n",
        "Arm;Cage;File name\r\ndrug;8;D1\r\n\r\nsham;07;D0\r\nother;9;D9\r\n",
        "cage\tpath\tarm\n07\tC:\\runs\\d0.csv\tsham\n8\truns/d1.csv \tdrug\n",
        "Mice of May\n\nfile,arm,cage\nd0.csv,sham,07\nd1.csv,drug,8\n",
    ],
)
def test_sheets_as_people_type_them(run, files, sheet):
    Path("mice.txt").write_text(sheet, newline="")
    run("embed d0.csv d1.csv --samples mice.txt -o map.csv")
    written = pd.read_csv("map.csv", dtype=str).rename(columns=str.lower)
    assert written[["file", "arm", "cage"]].drop_duplicates().to_numpy().tolist() == [
        ["d0.csv", "sham", "07"],
        ["d1.csv", "drug", "8"],
    ]


def test_a_sheet_of_text_alone_with_a_title_and_an_empty_row(run, files):
    Path("mice.csv").write_text("Mice of May,,\nFILE,arm,sex\nd0.csv,sham,f\n,,\nd1.csv,drug,m\nd2.csv,drug,f\n")
    run("embed d0.csv d1.csv d2.csv --samples mice.csv -o map.csv")
    written = pd.read_csv("map.csv").iloc[::120, 2:]
    assert written.to_numpy().tolist() == [["d0.csv", "sham", "f"], ["d1.csv", "drug", "m"], ["d2.csv", "drug", "f"]]


@pytest.mark.parametrize("column", ["file", "File"])
def test_files_of_one_name_and_a_column_of_that_name(run, column):
    for folder, own in (("may", CELLS[:60]), ("june", CELLS[60:120])):
        Path(folder).mkdir()
        own[list("abcd")].assign(**{column: [f"{at}.png" for at in own.index]}).to_csv(
            f"{folder}/rows.csv", index=False
        )
    Path("sheet.csv").write_text("month,rain\njune,2\nmay,5\n")
    run("embed may/rows.csv june/rows.csv --samples sheet.csv -o map.csv")
    assert pd.read_csv("map.csv").loc[60, ["file", f"{column}.1", "rain"]].tolist() == ["june/rows.csv", "60.png", 2]


def test_a_model_with_a_batch_for_each_file_places_one_more(run, files):
    run("embed d0.csv d1.csv --batch file --model m.safetensors -o map.csv")
    run("transform m.safetensors d2.csv --batch file -o placed.csv")
    assert set(pd.read_csv("placed.csv")["file"]) == {"d2.csv"}


def test_an_excluded_column_of_the_sheet_stays_off_the_page(run, files):
    Path("who.csv").write_text("file,patient,arm\nd0.csv,secret one,x\nd1.csv,secret two,y\n")
    run("embed d0.csv d1.csv --samples who.csv --exclude patient --report page.html -o map.csv")
    assert "secret" not in Path("page.html").read_text(encoding="utf-8")


def test_excluded_file_names_stay_off_the_page(run, files):
    pd.read_csv("d1.csv").assign(remark="none given").to_csv("secret-one.csv", index=False)
    Path("secret-two.csv").write_text("A title\n" + Path("d0.csv").read_text())
    result = run("embed secret-one.csv secret-two.csv --exclude file --report page.html -o map.csv")
    assert "secret-two.csv has no column" in result.stderr
    assert "secret" not in Path("page.html").read_text(encoding="utf-8")


def test_large_files_stay_on_disk(run, monkeypatch):
    np.save("one.npy", VALUES[:500])
    np.save("other.npy", VALUES[500:].astype(np.float32))
    run("embed one.npy other.npy -o loaded.csv")
    monkeypatch.setattr("uncrumple._limits.STREAM_ABOVE_BYTES", 5000)
    monkeypatch.setattr("uncrumple._limits.CHUNK_BYTES", 3000)
    assert "Streaming 720 rows from 2 files" in run("embed one.npy other.npy -o streamed.csv").stderr
    pd.testing.assert_frame_equal(pd.read_csv("streamed.csv"), pd.read_csv("loaded.csv"), atol=1e-4)


def test_anndata_files_are_joined_by_their_genes(run):
    anndata = pytest.importorskip("anndata")
    for name, rows, genes in (("one", slice(100), list("abcd")), ("other", slice(100, 200), list("dcba"))):
        cells = anndata.AnnData(CELLS[rows][genes].rename(index=str))
        cells.obsm["X_pca"], cells.varm["PCs"] = cells.X[:, :2], np.eye(4, 2)
        cells.write_h5ad(f"{name}.h5ad")
    run("embed one.h5ad other.h5ad --compare file -o both.h5ad")
    both = anndata.read_h5ad("both.h5ad")
    np.testing.assert_array_equal(both.X, VALUES[:200])
    assert {"file", "uncrumple_enrichment", "uncrumple_region"} <= set(both.obs)
    assert "different PCAs" in run("embed one.h5ad other.h5ad --use-rep X_pca", status=2).stderr


def test_the_cofactor_is_used_and_saved(run):
    light = (500 * np.sinh(VALUES / 4)).astype("f4")
    for name, own in (("one", light[:100]), ("other", light[100:200])):
        Path(f"{name}.fcs").write_bytes(fcs({f"M{at}-A": own[:, at] for at in range(4)}))
    run("embed one.fcs other.fcs --cofactor 500 --model m.safetensors -o map.csv")
    model = Uncrumple.load("m.safetensors")
    prepared = model.prepare(pd.DataFrame(light, columns=model.feature_names_in_))
    np.testing.assert_allclose(prepared, VALUES / 4, atol=1e-5)
    with pytest.raises(ValueError, match="arcsinh"):
        Uncrumple(cofactor=5).fit(light)
