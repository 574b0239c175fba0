"""Other metrics, matrices of distances and lists of edges, as the programs that make them write them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from uncrumple import Uncrumple, metrics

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
    ],
    ids=["oblong", "similarities", "weights", "negative"],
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
