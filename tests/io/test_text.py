"""Tables as people save them give the clean table's numbers, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from uncrumple import _limits as limits

VALUES = np.round(np.random.default_rng(0).normal(5, 3, (30, 3)), 2)
NAMES = ["length", "width", "mass"]
KINDS = ["Adélie", "Gentoo penguin", "Größe"] * 10
FRAME = pd.DataFrame(VALUES, columns=NAMES).assign(kind=KINDS)
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


FORMS = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "space after the separator": CLEAN.replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "gzipped": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Field season 2009\n\n" + CLEAN,
    "padded title and details": "Field season,,,\nRows,30,,\n,,,\n" + CLEAN,
    "instrument details": "Rate,100,,\nGain,2,7,\n,,,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "comments": lines("# by hand, twice", HEADER, *ROWS[:9], "# lunch, 1, 2, 3, 4", *ROWS[9:], "#end"),
    "many comments": "# note\n" * 1000 + CLEAN,
    "commented header": "# " + CLEAN,
    "hash before the first name": "#" + CLEAN,
    "group headings": "Size,,,\n" + CLEAN,
    "units": lines(HEADER, "mm,mm,kg,", *ROWS),
    "blank rows": lines(HEADER, "", *ROWS[:5], "  ", ",,,", *ROWS[5:], ",,,", ""),
    "trailing separators": lines(*(line + "," for line in [HEADER, *ROWS])),
    "trailing separators below the header only": lines(HEADER, *(line + "," for line in ROWS)),
    "unnamed index": FRAME.set_axis(np.arange(30)[::-1] * 3).to_csv(),
    "row names as R writes them": FRAME.set_axis([f"r{row}" for row in range(30)]).to_csv(index_label=False),
    "row numbers": FRAME.assign(n=range(1, 31)).to_csv(index=False),
    "identifiers": FRAME.assign(sample_id=np.arange(30) * 7 % 31).to_csv(index=False),
    "dates": FRAME.assign(day="01.02.2024", date=20240201, at="2024-02-01 10:00").to_csv(index=False),
    "a clock": FRAME.assign(time_s=np.arange(30) / 50).to_csv(index=False),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_table(load, parser, form):
    dataset = load("table.csv", FORMS[form])
    np.testing.assert_array_equal(dataset.points, VALUES)
    assert dataset.names == NAMES
    assert dataset.carried["kind"].tolist() == KINDS


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_random_layouts_round_trip(load, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(2, 600), rng.integers(2, 9))) * 10.0 ** rng.integers(-20, 20)
    sep, header = rng.choice(list(",;\t| ")), bool(rng.integers(2))
    frame = pd.DataFrame(values).add_prefix("v")
    if rng.integers(2):
        frame.insert(int(rng.integers(values.shape[1])), "label", rng.choice(["a", "b c", "d,e", "f;g"], len(frame)))
    content = frame.to_csv(sep=sep, index=False, header=header, decimal=rng.choice([".", ","]) if sep != "," else ".")
    dataset = load("table.txt", content)
    np.testing.assert_array_equal(dataset.points, values)
    assert (dataset.names is not None) == header


@pytest.mark.parametrize("first", ["", "3\n", "# a comment about it all\n", "A title\n\n"])
def test_no_header(load, first):
    buffer = io.StringIO()
    np.savetxt(buffer, VALUES, fmt="%10.2f")
    dataset = load("table.dat", first + buffer.getvalue())
    np.testing.assert_array_equal(dataset.points, VALUES)
    assert dataset.names is None


def test_a_first_row_of_missing_values_is_data(load):
    assert load("t.csv", "NA,NA,NA\n,,4.5\n" + pd.DataFrame(VALUES).to_csv(header=False, index=False)).points.shape == (
        32,
        3,
    )


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [[0, 1], [0, 1, 2], [2001, 2002, 2003], [400.5, 402.4, 404.6, 406.5, 408.4, 410.5]])
def test_numbers_as_column_names(load, names, index):
    values = np.random.default_rng(1).normal(size=(20, len(names)))
    dataset = load("table.csv", pd.DataFrame(values, columns=names).to_csv(index=index))
    np.testing.assert_array_equal(dataset.points, values)


def test_an_uneven_series_is_a_header_only_beside_a_corner(load):
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(12, 5)), columns=[0.5, 1, 2, 4, 8])
    assert load("t.csv", frame.rename(index="s{}".format).to_csv(index_label="sample")).points.shape == (12, 5)
    with pytest.raises(ValueError, match="could be column names or data"):
        load("t.csv", frame.to_csv(index=False))


def test_an_ambiguous_first_line_is_a_question(load):
    content = "0,1,2\n5,3,9\n4,4,1\n7,0,2\n"
    with pytest.raises(ValueError, match="--header 1 or --header 0"):
        load("table.csv", content)
    assert len(load("table.csv", header=1).points) == 3
    assert len(load("table.csv", header=0).points) == 4


def test_thousands_or_decimals_is_a_question(load):
    with pytest.raises(ValueError, match=r"reads it as 1234 or .* reads it as 1\.234"):
        load("table.csv", "a;b\n1,234;2\n5,678;4\n9,100;1\n")
    assert load("table.csv", decimal=".").points[0, 0] == 1234
    assert load("table.csv", decimal=",").points[0, 0] == 1.234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(HEADER, *ROWS[:6], "1.0,2..5,3.0,a", *ROWS[6:]), r"row 7 of the numeric column 'width' holds '2\.\.5'"),
        (lines(HEADER, "about 1,2,3,a", *ROWS), "row 1 of the numeric column 'length'"),
        (lines("1O.5,2.5,3.5,a", *ROWS), "row 1 of the numeric column 'column0'"),
        (lines(HEADER, *ROWS * 30, "1.0,2.0,x,a"), "row 901 of the numeric column 'mass'"),
        (lines(HEADER, *ROWS[:3], "1,2,3,a,b", *ROWS), "line 5"),
        (lines(HEADER, "1,2,3,a,b", *ROWS), "Line 2 has 5 fields"),
        (CLEAN + "\n" + CLEAN, "row 31 of the numeric column 'length'"),
        (CLEAN + CLEAN, "row 31 of the numeric column 'length'"),
        ("a,b\n12%,1\n0.14,3\n", "'12%'"),
        ("x,y\n1,5,2,5\n3,1,4,7\n1,5,2,6\n", "2 column names, but the rows have 4 fields"),
        (HEADER, "no rows"),
        ("", "no rows"),
        ("a,b\nx,y\nz,w\n", "None of its columns holds numbers"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-30], "cannot be read"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(load, content, message):
    with pytest.raises(ValueError, match=message):
        load("table.csv", content)


def test_a_column_with_a_typo_can_be_left_out(load):
    assert load("t.csv", lines(HEADER, *ROWS, "1,oops,3,a"), exclude=("width",)).names == ["length", "mass"]


def test_carried_text_is_kept_as_written(load, parser):
    dataset = load("t.csv", 'zip,code,note,x\n01234,NA,"a\n# b\n,,,\nc",1.5\n00501,DE,#FF0000,2.5\n02139,FR,,0.5\n')
    assert dataset.names == ["x"]
    assert dataset.carried.fillna("").to_numpy().T.tolist() == [
        ["01234", "00501", "02139"],
        ["NA", "DE", "FR"],
        ["a\n# b\n,,,\nc", "#FF0000", ""],
    ]


def test_a_first_cell_that_begins_with_a_hash_is_data(load):
    assert load("t.csv", "colour,x,y\n#FF0000,1.5,2\n#00FF00,2.5,7\n#0000FF,4.5,1\n").points.shape == (3, 2)
    assert load("t.csv", "x,y\n#DIV/0!,2\n2.5,7\n#N/A,1\n3.5,1\n").points.shape == (4, 2)


def test_repeated_names_are_numbered_as_pandas_does(load):
    content = "a,b,a,a\n1.5,2,3,4\n2.5,6,1,0\n"
    assert load("t.csv", content).names == list(pd.read_csv(io.StringIO(content)))


def test_choosing_columns(load):
    assert load("t.csv", CLEAN, columns=("mass,0",)).names == ["mass", "length"]
    assert load("t.csv", labels=("Mass",)).names == ["length", "width"]
    assert load("t.csv", labels=("-1",)).labels == ["kind"]
    assert load("t.csv", model_columns=("MASS", "length")).points.tolist() == VALUES[:, [2, 0]].tolist()
    with pytest.raises(ValueError, match="Did you mean 'width'"):
        load("t.csv", exclude=("widht",))
    with pytest.raises(ValueError, match="lacks 1 of the model's 2 columns: depth"):
        load("t.csv", model_columns=("mass", "depth"))


def test_transposed_table(load):
    dataset = load("t.csv", FRAME[NAMES].set_axis([f"c{row}" for row in range(30)]).T.to_csv(), transpose=True)
    np.testing.assert_array_equal(dataset.points, VALUES)
    assert dataset.names == NAMES
    assert dataset.carried["name"][29] == "c29"


def test_plain_text_needs_no_note(load):
    assert load("t.csv", FRAME[NAMES].to_csv(index=False)).notes == []


def test_a_named_encoding_is_used(load):
    assert load("t.csv", "вид,x\nёж,1.5\nщи,2\n".encode("cp1251"), encoding="cp1251").carried["вид"][0] == "ёж"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_past_the_limit_is_refused(load, monkeypatch, pack):
    content = CLEAN.encode()
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", len(content))
    assert len(load("t.csv", pack(content)).points) == 30
    with pytest.raises(ValueError, match="Save it as Parquet"):
        load("t.csv", pack(content + b"\n"))


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_rewritten_table_keeps_its_form(load, tmp_path, form):
    dataset = load("table.csv", FORMS[form])
    dataset.rewrite(tmp_path / "out.csv", VALUES + 0.0625)
    again = load("out.csv")
    np.testing.assert_array_equal(again.points, VALUES + 0.0625)
    pd.testing.assert_frame_equal(again.carried, dataset.carried)
    assert again.names == NAMES


def test_rewriting_changes_only_the_features(load, tmp_path):
    content = "Mesures;;\nnom;x;zip\né;1,5;007\n=A1;2,5;010\n"
    load("t.csv", content.encode("utf-8-sig")).rewrite(tmp_path / "out.csv", np.array([[1.25], [np.nan]]))
    assert (tmp_path / "out.csv").read_bytes() == content.replace("1,5", "1,25").replace("=", "'=").encode("utf-8-sig")


@pytest.mark.slow
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize("decimal", ".,")
def test_a_wide_table(load, tmp_path, quoting, decimal):
    values = np.random.default_rng(4).normal(size=(6, 250))
    values[2, 240] = np.nan
    frame = pd.DataFrame(values).add_prefix("g").assign(batch="2020_01", sample_id=[5, 3, 9, 1, 4, 2])
    frame.insert(0, "kind", ['a";b', "NA"] * 3)
    dataset = load("t.csv", frame.to_csv(sep=";", decimal=decimal, quoting=quoting))
    np.testing.assert_array_equal(dataset.points, values)
    assert dataset.carried.iloc[0].tolist() == [0, 'a";b', "2020_01", 5]
    dataset.rewrite(tmp_path / "out.csv", values + 1)
    np.testing.assert_array_equal(load("out.csv").points, values + 1)
