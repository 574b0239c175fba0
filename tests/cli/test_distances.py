"""Other metrics, matrices of distances and lists of edges, as the programs that make them write them."""

import json
import textwrap
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from uncrumple import Uncrumple, metrics
from uncrumple import _limits as limits
from uncrumple._cli.distances import read_distances
from uncrumple._io.dataset import Request

pytestmark = pytest.mark.slow

MAP = ["uncrumple0", "uncrumple1"]
POINTS = np.random.default_rng(0).gamma(1, size=(50, 5))
DISTANCES = cdist(POINTS, POINTS, "braycurtis").round(6)
NAMES = [f"gut-{row}" for row in range(50)]
MATRIX = pd.DataFrame(DISTANCES, NAMES, NAMES)
EDGES = pd.DataFrame([(at, (at + step) % 40, step + 0.5) for step in (1, 2) for at in range(40)])
EMBED = "embed in.txt --metric precomputed -o map.csv --model m.safetensors"


def drawn(X, metric="precomputed"):
    return Uncrumple(metric=metric, random_state=0).fit(X)


@pytest.fixture(scope="module")
def expected():
    return drawn(DISTANCES).embedding_


def test_a_metric_by_name(run):
    pd.DataFrame(POINTS * [1, 1, 1, 1, 100], columns=list("abcde")).to_csv("in.csv", index=False)
    run("embed in.csv --metric BrayCurtis -o map.npy")
    np.testing.assert_allclose(
        np.load("map.npy"), drawn(POINTS * [1, 1, 1, 1, 100], "braycurtis").embedding_, atol=1e-6
    )
    assert "tanimoto" in run("embed in.csv --metric tanimotto", status=2).stderr


WRITERS = {
    "QIIME": lambda: MATRIX.to_csv(sep="\t"),
    "R's write.csv": lambda: MATRIX.to_csv(quoting=2),
    "R's write.table": lambda: MATRIX.to_csv(sep=" ", quoting=2, index_label=False),
    "R's mended names": lambda: MATRIX.rename(columns=lambda name: name.replace("-", ".")).to_csv(),
    "numbers for names": lambda: pd.DataFrame(DISTANCES, range(1, 51), range(1, 51)).to_csv(index_label="id"),
    "columns in another order": lambda: MATRIX.iloc[:, ::-1].to_csv(),
    "names like labels": lambda: MATRIX.rename({"gut-3": "batch"}).rename(columns={"gut-3": "batch"}).to_csv(),
    "no names": lambda: MATRIX.to_csv(header=False, index=False),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_square_matrix(run, expected, writer):
    Path("in.txt").write_text(WRITERS[writer]())
    run(EMBED)
    np.testing.assert_allclose(pd.read_csv("map.csv")[MAP], expected, atol=1e-6)


def test_new_rows_are_matched_by_name(run):
    MATRIX.iloc[:40, :40].to_csv("in.txt")
    assert "--metric precomputed" in run("embed in.txt", status=2).stderr
    run(EMBED)
    MATRIX.iloc[40:, ::-1].to_csv("new.csv")
    run("transform m.safetensors new.csv -o placed.csv")
    placed = pd.read_csv("placed.csv")
    np.testing.assert_allclose(placed[MAP], drawn(DISTANCES[:40, :40]).transform(DISTANCES[40:, :40]), atol=1e-6)
    assert placed["index"].tolist() == NAMES[40:]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(("spelling", "width"), [("{}", 2), ("{}", 3), ("p{}", 2), ("{:03}", 3)])
def test_a_list_of_edges(run, spelling, width, header):
    edges = pd.concat([EDGES, EDGES[:5].rename(columns={0: 1, 1: 0})])  # some are listed both ways
    edges[[0, 1]] = edges[[0, 1]].map(spelling.format)
    edges.set_axis(["from", "to", "km"], axis=1).iloc[:, :width].to_csv("in.txt", sep="\t", index=False, header=header)
    assert "40 rows and 85 edges" in run(EMBED).stderr
    graph = sparse.csr_array((EDGES[2] if width == 3 else np.ones(80), (EDGES[0], EDGES[1])))
    written = pd.read_csv("map.csv", dtype={"name": str})
    assert written["name"].tolist() == list(map(spelling.format, range(40)))
    np.testing.assert_allclose(written[MAP], drawn(graph + graph.T).embedding_, atol=1e-6)


def test_new_points_of_a_graph(run):
    EDGES.to_csv("in.txt", index=False, header=["from", "to", "km"])
    run(EMBED)
    Path("new.csv").write_text("from,to,km\n100,7,0.1\n8,100,0.1\n101,100,1\n")
    run("transform m.safetensors new.csv -o placed.csv")
    placed = pd.read_csv("placed.csv", index_col="name")
    assert cdist(placed.loc[[100]], pd.read_csv("map.csv")[MAP]).argmin() in (7, 8)
    assert placed.loc[101].isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX[:30].to_csv(), "30 rows and 50 columns"),
        ((1 - MATRIX).to_csv(), "similarities"),
        (EDGES.to_csv(index=False, header=["source", "target", "weight"]), "--exclude 'weight'"),
        ("from,to,km\na,b,1\nb,c,-2\nc,a,1\n", "Data row 2"),
        (MATRIX.where((np.tri(50).T > 0) & (DISTANCES[3, 7] != DISTANCES)).to_csv(), "data row 4, column 'gut-7'"),
        ("a\nb 1\nc 1 2\nd 1 NA 3\n", "Data row 4"),
        ("a\nb 1\nd 1 2 3\ne 1 2 3 4\nf 1 2 3 4 5\ng 1 2 3 4 5 6\n", "begins 'd 1 2 3'"),
    ],
    ids=["oblong", "similarities", "weights", "negative", "a gap in one half", "a gap in a triangle", "a line short"],
)
def test_what_is_no_distance_is_refused(run, text, message):
    Path("in.txt").write_text(text)
    assert message in run(EMBED, status=2).stderr


@pytest.mark.parametrize("table", [MATRIX, EDGES.set_axis(["from", "to", "km"], axis=1)], ids=["matrix", "edges"])
def test_the_map_is_judged_by_the_given_distances(run, table):
    table.to_csv("in.txt", index=table is MATRIX)
    assert "No scores" not in run(f"{EMBED} --report map.html --angles").stderr
    given = DISTANCES if table is MATRIX else sparse.csr_array((EDGES[2], (EDGES[0], EDGES[1])))
    expected = metrics.evaluate(given, pd.read_csv("map.csv")[MAP], metric="precomputed")["spearman"]
    for flags in ("--metric precomputed", "--model m.safetensors"):
        scores = json.loads(run(f"evaluate in.txt map.csv --json {flags}").stdout)["scores"]
        assert scores["spearman"] == pytest.approx(expected, abs=1e-3)


QIIME = [f"10317.{1000 * (row * 37 % 50):09d}" for row in range(50)]
NUMBERS = [str(1000 + row * 37 % 50) for row in range(50)]


def named(names):
    return pd.DataFrame(DISTANCES, names, names)


def ragged(names=None, *, diagonal=0, sep="\t"):
    rows = ([*([names[at]] if names else []), *map(str, row[: at + diagonal])] for at, row in enumerate(DISTANCES))
    return "".join(sep.join(row) + "\n" for row in rows if row)


def wrapped(text):
    return "".join(
        textwrap.fill(line, 80, subsequent_indent=" ", break_on_hyphens=False) + "\n" for line in text.splitlines()
    )


SHAPES = {
    "QIIME's names": (lambda: named(QIIME).to_csv(sep="\t"), QIIME),
    "those under a heading": (lambda: named(QIIME).to_csv(index_label="#SampleID"), QIIME),
    "those as R writes them": (lambda: named(QIIME).to_csv(sep=" ", index_label=False), QIIME),
    "whole numbers in no order": (lambda: named(NUMBERS).to_csv(), NUMBERS),
    "those with no header": (lambda: named(NUMBERS).to_csv(header=False), NUMBERS),
    "mothur's triangle": (lambda: "50\n" + ragged(NAMES), NAMES),
    "one with numbers for names": (lambda: "    50\n" + ragged(QIIME), QIIME),
    "one with its diagonal": (lambda: "50\n" + ragged(NUMBERS, diagonal=1), NUMBERS),
    "one under a title": (lambda: "Distances\n\n" + ragged(NAMES, diagonal=1, sep=",") + ",,\n", NAMES),
    "one with no count": (lambda: ragged(NAMES, sep=","), NAMES),
    "one with a header": (lambda: named(NAMES).where(np.tri(50, dtype=bool)).to_csv(), NAMES),
    "one with no line for the first": (lambda: named(NAMES).where(np.tri(50, k=-1) > 0).iloc[1:, :-1].to_csv(), NAMES),
    "one with decimal commas": (lambda: ragged(NAMES, sep=";").replace(".", ","), NAMES),
    "PHYLIP's wrapped triangle": (lambda: "   50\n" + wrapped(ragged(NAMES, sep=" ")), NAMES),
    "PHYLIP's wrapped square": (lambda: "   50\n" + wrapped(MATRIX.to_csv(sep=" ", header=False)), NAMES),
    "PLINK's triangle": (ragged, None),
    "PLINK's square0": (lambda: pd.DataFrame(np.tril(DISTANCES)).to_csv(sep="\t", header=False, index=False), None),
    "an upper triangle": (lambda: named(NAMES).where(np.tri(50).T > 0).to_csv(), NAMES),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_of_a_matrix(tmp_path, shape):
    write, names = SHAPES[shape]
    (path := tmp_path / "in.txt").write_text(write())
    dataset = read_distances(path, Request())
    np.testing.assert_array_equal(dataset.points, DISTANCES)
    assert dataset.names == names
    assert names is None or dataset.carried.iloc[:, 0].astype(str).tolist() == names


def test_plink_names_its_rows_in_a_second_file(run, expected):
    Path("in.txt").write_text(ragged())
    Path("in.txt.id").write_text("".join(f"family\t{name}\n" for name in NAMES))
    run(EMBED)
    assert pd.read_csv("map.csv")["name"].tolist() == NAMES
    np.testing.assert_allclose(pd.read_csv("map.csv")[MAP], expected, atol=1e-6)


def test_new_rows_are_matched_by_names_like_numbers(run):
    named(QIIME).iloc[:40, :40].to_csv("in.txt", sep="\t")
    named(QIIME).iloc[40:, 39::-1].to_csv("new.tsv", sep="\t")
    run(EMBED)
    run("transform m.safetensors new.tsv -o placed.csv")
    placed = pd.read_csv("placed.csv", dtype={"index": str})
    np.testing.assert_allclose(placed[MAP], drawn(DISTANCES[:40, :40]).transform(DISTANCES[40:, :40]), atol=1e-6)
    assert placed["index"].tolist() == QIIME[40:]


def edges_of(path, **request):
    dataset = read_distances(path, Request(**request))
    found = sparse.coo_array(dataset.points)
    return {
        (dataset.names[a], dataset.names[b]): length
        for a, b, length in zip(found.row, found.col, found.data, strict=True)
    }


def both_ways(starts, ends, lengths):
    triples = zip(map(str, starts), map(str, ends), np.broadcast_to(lengths, len(starts)), strict=True)
    return {pair: length for a, b, length in triples for pair in ((a, b), (b, a))}


LINKS = EDGES.set_axis(["a", "b", "km"], axis=1).assign(
    id=range(500, 580), kind=["road", "rail"] * 40, steps=[100] * 40 + [200] * 40, to=lambda links: links.b
)


@pytest.mark.parametrize("spelling", ["{}", "town_{}"])
@pytest.mark.parametrize(
    "columns",
    ["id a b", "kind a b", "a kind b", "id a b km", "kind id a b km", "id a b steps", "a b steps kind", "km a b"],
)
def test_the_ends_of_an_edge_are_the_columns_that_share_names(tmp_path, columns, spelling):
    links = LINKS.assign(a=LINKS.a.map(spelling.format), b=LINKS.b.map(spelling.format))[columns.split()]
    links.to_csv(path := tmp_path / "in.csv", index=False)
    assert edges_of(path) == both_ways(links.a, links.b, links.get("km", links.get("steps", 1)))


def test_ends_that_share_no_name_need_their_headings(tmp_path):
    links = pd.DataFrame(
        {"kind": LINKS.kind, "Source": "user" + LINKS.a.astype(str), "Target": LINKS.b, "Id": LINKS.id}
    )
    links.to_csv(path := tmp_path / "in.csv", index=False)
    assert edges_of(path) == both_ways(links.Source, links.Target, 1)
    links.set_axis(["kind", "reader", "book", "Id"], axis=1).to_csv(path, index=False)
    with pytest.raises(ValueError, match=r"Any two of kind, reader, book, Id .* --exclude"):
        edges_of(path)
    assert edges_of(path, exclude=("kind", "Id")) == both_ways(links.Source, links.Target, 1)


@pytest.mark.parametrize("spelling", ["{}", "town_{}"])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_lists_that_networkx_writes(tmp_path, delimiter, spelling):
    starts, ends, path = LINKS.a.map(spelling.format), LINKS.b.map(spelling.format), tmp_path / "in.edgelist"
    graph = networkx.Graph(zip(starts, ends, strict=True))
    for data in (True, False):
        networkx.write_edgelist(graph, path, delimiter=delimiter, data=data)
        assert edges_of(path) == both_ways(starts, ends, 1)
    graph.add_weighted_edges_from(zip(starts, ends, LINKS.km.to_numpy(), strict=True), kind="main road, {old}")
    networkx.write_edgelist(graph, path, delimiter=delimiter)
    assert edges_of(path, columns=("weight",)) == both_ways(starts, ends, LINKS.km)
    with pytest.raises(ValueError, match="--columns 'weight'"):
        edges_of(path)


@pytest.mark.parametrize("name", ["in.txt", "in.npz"])
def test_a_graph_may_have_more_nodes_than_a_table_has_columns(run, monkeypatch, name):
    EDGES.to_csv("in.txt", index=False, header=["from", "to", "km"])
    sparse.save_npz("in.npz", sparse.csr_array((EDGES[2], (EDGES[0], EDGES[1]))))
    monkeypatch.setattr(limits, "MAX_COLUMNS", 30)
    assert "No scores" not in run(EMBED.replace("in.txt", name)).stderr
    assert len(pd.read_csv("map.csv")) == 40


@pytest.mark.parametrize("metric", ["cosine", "correlation", "hellinger"])
def test_empty_rows_stay_in_the_output_with_no_coordinates(run, metric):
    rows = np.insert(POINTS, [3, 3, 20], [[0], [np.nan], [2 * (metric == "correlation")]], axis=0)
    pd.DataFrame(rows, columns=list("abcde")).to_csv("in.csv", index=False, na_rep="NA")
    said = run(f"embed in.csv --metric {metric} --missing drop -o map.csv --model m.safetensors").stderr
    assert "too little, and stay in the output with no coordinates: 4, 23." in said
    run("transform m.safetensors in.csv --missing drop -o placed.csv")
    for name in ("map.csv", "placed.csv"):
        expected = np.insert(drawn(POINTS, metric).embedding_, [3, 3, 20], np.nan, axis=0)
        np.testing.assert_allclose(pd.read_csv(name)[MAP], expected, atol=1e-6)
    run("evaluate in.csv map.csv --missing drop --model m.safetensors")


def test_a_bad_cell_is_named_by_its_row_in_the_file(run):
    table = pd.DataFrame(POINTS, columns=list("abcde"))
    table.loc[2, "a"], table.loc[30, "d"] = np.nan, -1
    table.to_csv("in.csv", index=False)
    assert "data row 31, column 'd'" in run("embed in.csv --metric hellinger --missing drop", status=2).stderr
