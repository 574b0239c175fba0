"""Only measurements are embedded, no row or column vanishes or appears, and no value changes."""

import bz2
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from uncrumple._io import writing
from uncrumple._io.advice import summary
from uncrumple._io.maps import read_map
from uncrumple._limits import MAX_COLUMNS

RNG = np.random.default_rng(3)
VALUES = RNG.normal(10, 2, (40, 4)).round(2)
COUNTS = RNG.integers(200, 9000, (40, 4))
TABLE = pd.DataFrame(VALUES, columns=list("abcd"))
NAMES = [f"s{row}" for row in range(40)]
COUNTRIES = ["Chad", "Costa Rica", "Peru", "Mali", "New Zealand"] * 8
SHUFFLED = RNG.permutation(40)


def text(head, labels=None, rows=VALUES, tail="", sep=","):
    cells = ([*([] if labels is None else [labels[at]]), *row] for at, row in enumerate(rows))
    return head + "".join(sep.join(map(str, row)) + "\n" for row in cells) + tail


def line(*cells):
    return ",".join(map(str, cells)) + "\n"


HEAD = "item,a,b,c,d\n"
TOTAL = line("Total", *VALUES.sum(0).round(2))
MEAN = line("Mean", *VALUES.mean(0).round(2))
SUBTOTALS = "".join(text("", NAMES, part, line("Subtotal", *part.sum(0).round(2))) for part in np.split(VALUES, 2))

READ = {
    "repeated index": TABLE.set_axis([*range(20)] * 2).to_csv(),
    "index of floats": TABLE.set_axis(SHUFFLED / 8).to_csv(),
    "index of two levels": TABLE.set_axis(pd.MultiIndex.from_product([[3, 9], range(20)])).to_csv(),
    "index saved twice": TABLE.assign(**{"Unnamed: 0": SHUFFLED // 2, "index": SHUFFLED // 3}).to_csv(),
    **{
        f"named {name}": TABLE.assign(**{name: SHUFFLED // 2}).to_csv(index=False)
        for name in ("Subject", "Sample Number", "PatientNo.", "trial_nr", "Sample #", "subjectid", "ID_visit", "label")
    },
    "restarted clock": TABLE.assign(**{"Time [s]": np.arange(40) % 20 / 4}).to_csv(index=False),
    "total": text(HEAD, NAMES, tail=TOTAL),
    "total on top": text(HEAD + TOTAL, NAMES),
    "total after a gap": text(HEAD, COUNTRIES, tail="\n" + TOTAL.replace("Total", "Grand total") + "Source: census\n"),
    "total of some columns": text(HEAD, NAMES, tail=line("Summe", VALUES[:, 0].sum().round(2), "", "", "")),
    "total under row numbers": text("n,a,b,c,d\n", range(40), tail=TOTAL),
    "mean and spread": text(HEAD, NAMES, tail=MEAN + line("SD", *VALUES.std(0).round(2)) + line("n", *[40] * 4)),
    "a description": pd.concat([TABLE, TABLE.describe()]).to_csv(),
    "a description under names": pd.concat([TABLE.set_axis(NAMES), TABLE.describe()]).to_csv(),
    "a total halfway": HEAD + SUBTOTALS.rpartition("Subtotal")[0],
    "numbered footnotes": text(HEAD, NAMES, tail='\n"Source: a, b",,,,\n1) provisional,,,,\n'),
    "subtotals": HEAD + SUBTOTALS + TOTAL,
    "doses": text("compound,0.1,1,10,100\n", NAMES),
    "falling doses": text("inhibitor,50,10,2,0.4\n", NAMES),
    "years": text("Land,1990,2000,2005,2020\n", COUNTRIES),
    "years alone": text("1990,2000,2005,2020\n"),
    "gene numbers": text(",7157,1956,672,4609\n", NAMES),
    "stray quotes": text(HEAD, ['"' + name if name in ("s5", "s20") else name for name in NAMES]),
    "one stray quote": text(HEAD, ['"s0', *NAMES[1:]]),
    "ditto marks": text(HEAD.replace(",", "\t"), ["pine", '"', '"', "oak"] * 10, sep="\t"),
    "inches": text(HEAD, ['5" nail', '"big" nail', 'nail"', "x"] * 10),
    "some labels with a hash": text(HEAD, [f"# {row}" if row % 10 == 0 else "x" for row in range(40)]),
    "all labels with a hash": text(HEAD, [f"# {row}" for row in range(40)]),
    "labels with other marks": text(HEAD, ["// a", "% b", "@ c", "##"] * 10),
    "hashes among spaces": text("item a b c d\n", [f"#{row}" for row in range(40)], sep=" "),
    "a row commented out": text("a,b,c,d\n", rows=VALUES[:9]) + "#1.5,2,3,4\n" + text("", rows=VALUES[9:]),
    "source": text(HEAD, NAMES, tail="\nSource: yearly survey, 2020\n"),
    "source that adjoins": text(HEAD, COUNTRIES, tail="Source: yearly survey, 2020\n* estimated,,,,\n"),
    "footer under numbers": text("a,b,c,d\n", tail="(40 rows)\nExported on 2024-01-05,,,\n"),
    "footer among spaces": text("a b c d\n", tail="End of run\n", sep=" "),
    "one unit": text("a,b,c,d\nmm,,,\n"),
    "dashes for units": text(HEAD + ",-,-,-,-\n", NAMES),
    "a title above no names": text("Field season notes\n", sep=" "),
    "units beside labels": text(HEAD + "Unit,mm,mm,mm,mm\n", COUNTRIES),
    "percent": text(HEAD, NAMES, [[f"{a}%", f"{b} %", f"${c}", d] for a, b, c, d in VALUES]),
    "percent and commas": text(
        "a;b;c;d\n", rows=[[f"{v} %".replace(".", ",") for v in row] for row in VALUES], sep=";"
    ),
    "plumed": text("#! FIELDS time a b c d\n#! SET min_a -pi\n", np.arange(40) / 2, sep=" "),
    "gromacs": text('# gmx\n@    title "Energy, 4 terms"\n@TYPE xy\n@ s0 legend "a"\n', sep="  "),
    "bzip2": bz2.compress(text(HEAD, NAMES).encode()),
    "xz": lzma.compress(text(HEAD, NAMES).encode()),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", READ)
def test_the_measurements_are_found(load, tmp_path, form):
    dataset = load("t.csv", READ[form])
    np.testing.assert_array_equal(dataset.points, VALUES)
    dataset.rewrite(tmp_path / "out.csv", VALUES)
    np.testing.assert_array_equal(load("out.csv").points, VALUES)


def grouped(mark, counts=COUNTS):
    return [[f"{count:,}".replace(",", mark) for count in row] for row in counts]


ASKED = {
    "a total without a label": (text("a,b,c,d\n", tail=TOTAL[6:]), "--totals", {"totals": "skip"}, VALUES),
    "a mean without a label": (text(HEAD, NAMES, tail=MEAN[4:]), "--totals", {"totals": "skip"}, VALUES),
    "a total of more rows": (text(HEAD, NAMES, tail="Total,900,800,950,870\n"), "--totals", {"totals": "skip"}, VALUES),
    "doses alone": (text("0.1,1,10,100\n"), "--header 1", {"header": 1}, VALUES),
    "gene numbers alone": (text("71570,19560,67200,46090\n", rows=COUNTS), "--header 1", {"header": 1}, COUNTS),
    "dots and semicolons": (text("a;b;c;d\n", rows=grouped("."), sep=";"), "--decimal", {"decimal": ","}, COUNTS),
    "dots and tabs": (text("a\tb\tc\td\n", rows=grouped("."), sep="\t"), "--decimal", {"decimal": ","}, COUNTS),
    "a footer of numbers": (text(HEAD, NAMES, tail="x,1,2,3,4,5\n"), "--skip-footer", {"skip_footer": 1}, VALUES),
}


@pytest.mark.parametrize("form", ASKED)
def test_what_the_file_cannot_decide_names_its_flag(load, form):
    content, flag, answer, expected = ASKED[form]
    with pytest.raises(ValueError, match=flag):
        load("t.csv", content)
    np.testing.assert_array_equal(load("t.csv", **answer).points, expected)


def test_dots_that_group_thousands_far_down(load):
    counts = np.vstack([np.tile(COUNTS + 1000, (12, 1)), [[1200, 950, 1300, 1400]]])
    with pytest.raises(ValueError, match="--decimal"):
        load("t.tsv", text("a\tb\tc\td\n", rows=grouped(".", counts), sep="\t"))


def test_other_cells_can_prove_the_marks(load):
    assert load("t.csv", "a;b\n1.234;0,5\n950;2,25\n2.000;1,5\n").points[:, 0].tolist() == [1234, 950, 2000]
    assert load("t.csv", "a;b\n1.234.567;5\n950;2\n2.000;1\n").points[:, 0].tolist() == [1234567, 950, 2000]
    assert load("t.csv", "a,b\n1.234,5.125\n9.500,2.250\n2.000,1.125\n").points[:, 0].tolist() == [1.234, 9.5, 2]
    with pytest.raises(ValueError, match="'1,234'"):
        load("t.csv", "a;b\n1,234;0.5\n2.513;2.25\n7.125;1.5\n")


@pytest.mark.parametrize(
    ("first", "labels"), [(",9.31,9.77,11.5\n", None), (",,,4\n", None), ("s,,,,\n", COUNTRIES), ("s0,,3,,\n", NAMES)]
)
def test_a_first_row_with_gaps_is_a_row(load, first, labels):
    assert load("t.csv", text(first, labels)).points.shape == (41, 4)


@pytest.mark.parametrize("last", ["s40,,,,\n", "s40,1.5\n", "s40\n", "\ns40,NA,NA,NA,NA\n"])
def test_a_last_row_with_gaps_is_a_row(load, last):
    assert load("t.csv", text(HEAD, NAMES, tail=last)).points.shape == (41, 4)


@pytest.mark.parametrize("content", [text("    1.5 2.5 3.5\n", sep=" "), text("", tail="1.5 2.5 3.5\n", sep=" ")])
def test_spaces_cannot_show_where_a_gap_is(load, content):
    with pytest.raises(ValueError, match="has 3 fields"):
        load("t.txt", content)


def test_rows_that_only_sound_like_totals_are_kept(load):
    for labels in (["low", "average"] * 20, [*NAMES[:9], "total", *NAMES[10:]], [*NAMES[:39], "Max"]):
        assert len(load("t.csv", text(HEAD, labels)).points) == 40


def test_counts_that_only_sound_like_identifiers_are_features(load):
    names = ["copy number", "trials", "number of rooms", "ID2"]
    assert load("t.csv", pd.DataFrame(COUNTS, columns=names).to_csv(index=False)).names == names


@pytest.mark.parametrize("name", ["% fat", "%fat", "# of rooms"])
def test_a_name_may_begin_with_a_comment_mark(load, name):
    assert load("t.csv", text(f"{name},b,c,d\nkg,m,m,s\n")).names == [name, "b", "c", "d"]


def test_a_table_with_every_letter_is_no_scan(load):
    assert load("t.csv", text("r,g,b,w,x,y,z,t\n", rows=np.hstack([VALUES, VALUES]))).points.shape == (40, 8)


def test_a_measurement_with_its_unit_is_pointed_out(load):
    assert "move the unit" in load("t.csv", text(HEAD, [f"{value} mm" for value in VALUES[:, 0]])).notes[0]


def test_every_line_is_accounted_for(load):
    content = "Title\n" + text(HEAD + ",mm,mm,g,s\n", NAMES[:5], VALUES[:5], "# pause\n,,,,\n")
    assert "line 1, 3, 9, 10, 47." in load("t.csv", content + text("", NAMES, VALUES[5:], "\nThe end.\n")).notes[0]


CODES = {
    "long, with a gap": ["", *(str(1234567890123456790 + 7 * row) for row in range(39))],
    "short, with a gap": ["", *map(str, SHUFFLED[1:])],
    "spelt unusually": ["1.10", "1.1", "1e3", "+5"] * 10,
    "with NA": ["NA", "3", "1", "2"] * 10,
}


@pytest.mark.parametrize("form", CODES)
@pytest.mark.parametrize("output", ["m.csv", "m.parquet"])
def test_carried_columns_reach_the_map_as_written(load, tmp_path, form, output):
    dataset = load("t.csv", text("code,a,b,c,d\n", CODES[form]), labels=("code",))
    writing.write_map(tmp_path / output, VALUES[:, :2], dataset.carried, tmp_path / "t.csv")
    assert read_map(tmp_path / output).carried["code"].fillna("").tolist() == CODES[form]


def test_a_carried_measurement_is_still_numbers_for_use(load):
    dataset = load("t.csv", "x;dose\n1,5;0,50\n2,5;\n0,5;1,25\n", labels=("dose",))
    np.testing.assert_array_equal(dataset.typed("dose"), [0.5, np.nan, 1.25])


@pytest.mark.parametrize(
    ("encoding", "places"),
    [
        ("cp1252", ["España", "Perú", "México", "Chile"]),
        ("cp1252", ["Zürich", "Genève", "Bern", "Basel"]),
        ("gbk", ["北京市样本", "上海市样本", "广州市样本", "对照"]),
        ("cp932", ["東京のサンプル", "大阪のサンプル", "京都", "対照"]),
    ],
)
def test_windows_text(load, encoding, places):
    assert load("t.csv", text(HEAD, places * 10).encode(encoding)).carried["item"].tolist() == places * 10


def test_an_accent_far_down(load):
    content = text(HEAD, NAMES * 200, np.tile(VALUES, (200, 1)), "Perú,1,2,3,4\n")
    assert load("t.csv", content.encode("cp1252")).carried["item"].iloc[-1] == "Perú"


@pytest.mark.parametrize("exclude", [(), ("Start,End,Length",), ("score",)])
def test_annotations_are_no_samples(load, exclude):
    notes = {"Geneid": SHUFFLED + 100, "Chr": 1, "Start": COUNTS[:, 0], "End": COUNTS[:, 1], "score": 3, "Strand": "+"}
    samples = pd.DataFrame(np.tile(COUNTS, 3), columns=NAMES[:12])
    table = pd.DataFrame(notes).assign(Length=COUNTS[:, 2]).join(samples).assign(Total=samples.sum(axis=1))
    dataset = load("t.tsv", table.to_csv(sep="\t", index=False), transpose=True, exclude=exclude)
    np.testing.assert_array_equal(dataset.points, samples.T)
    assert dataset.names == list(map(str, SHUFFLED + 100))


@pytest.mark.parametrize(
    ("name", "head", "sep"),
    [
        ("a.asc", "//X Y Z R G B\n", " "),
        ("a.asc", "", " "),
        ("a.txt", "//X,Y,Z,a,b,c\n40\n", ","),
        ("a.csv", "x,y,z,red,green,blue\n", ","),
    ],
)
def test_the_colours_of_a_scan_are_carried(load, name, head, sep):
    rows = [[*point[:3], *(colour[:3] % 256)] for point, colour in zip(VALUES, COUNTS, strict=True)]
    np.testing.assert_array_equal(load(name, text(head, rows=rows, sep=sep)).points, VALUES[:, :3])


def test_own_spellings_of_missing(load, tmp_path):
    content = text("a,b,c,d\n-999.0,ND,<LOD,ND\n")
    assert np.isnan(load("t.csv", content, na_values=("-999", "ND", "<LOD")).points[0]).all()
    with pytest.raises(ValueError, match="--na-values 'ND'"):
        load("t.csv", text("a,b,c,d\n", tail="1,ND,2,3\n"))
    np.save(tmp_path / "a.npy", np.vstack([VALUES, [1, -999.9, 2, 3]]).astype(np.float32))
    assert "--na-values -999.9." in summary(load("a.npy"))[-1]
    assert np.isnan(load("a.npy", na_values=("-999.9",)).points).sum() == 1
    assert "--na-values" not in "".join(summary(load("t.csv", text("a,b,c,d\n999,1,2,3\n", rows=COUNTS))))


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_zipped_tables(load):
    members = {"run/a.csv": text(HEAD, NAMES), "__MACOSX/run/._a.csv": "\0", "README.txt": "About"}
    np.testing.assert_array_equal(load("t.zip", zipped(**members)).points, VALUES)
    members["b.jsonl"] = TABLE[:7].to_json(orient="records", lines=True)
    with pytest.raises(ValueError, match="--key chooses among"):
        load("t.zip", zipped(**members))
    np.testing.assert_array_equal(load("t.zip", key="b.jsonl").points, VALUES[:7])


@pytest.mark.parametrize("sep", ", ")
def test_too_many_columns_are_refused_before_parsing(load, monkeypatch, sep):
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(ValueError, match="the limit is"):
        load("t.csv", ("1" + sep) * MAX_COLUMNS + "1\n")
