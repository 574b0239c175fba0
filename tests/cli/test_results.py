"""What the commands say of a map is about all the rows, and shows no column that was excluded."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

from uncrumple import _limits as limits
from uncrumple import metrics
from uncrumple.metrics import _comparison

SECRETS = {
    "text": lambda rng: rng.choice(["positive", "negative", "unknown"], 150),
    "identifiers": lambda rng: [f"patient {number}" for number in rng.permutation(150)],
    "numbers": lambda rng: rng.normal(size=150),
}


@pytest.mark.parametrize("kind", SECRETS)
@pytest.mark.parametrize(("coordinates", "more"), [("uncrumple", ""), ("UMAP", "--color secret")])
def test_the_page_is_the_same_whatever_an_excluded_column_holds(run, table, kind, coordinates, more):
    pages = []
    for seed in range(2):
        secret = pd.DataFrame({"secret": SECRETS[kind](np.random.default_rng(seed))})
        secret.join(table).to_csv("data.csv", index=False)
        drawn = table[["a", "b"]].set_axis([f"{coordinates}1", f"{coordinates}2"], axis=1)
        drawn.join(secret).to_csv("map.csv", index=False)
        run(f"evaluate data.csv map.csv --exclude secret {more} --report page.html")
        pages.append(Path("page.html").read_text(encoding="utf-8"))
    assert pages[0] == pages[1]
    assert "secret" not in pages[0]


def test_the_page_lists_its_columns_and_the_verdict_gets_the_labels(run, table):
    table.assign(group=table.group.map({0: "NK", 1: "B", 2: "T"})).to_csv("data.csv", index=False)
    table[["a", "c"]].assign(a=table.a - 8 * (table.group == 0)).to_csv("map.csv", index=False)
    result = run("evaluate data.csv map.csv --color group --standardize --report page.html")
    assert "are more distinct from the “" in " ".join(result.stdout.split())
    assert "the page holds name, group" in result.stderr
    footer = Path("page.html").read_text(encoding="utf-8").split("<footer")[1].split("</footer>")[0]
    assert all(listed in footer for listed in ("Row names: name", "Labels: group", "4 features"))


def test_an_excluded_column_shows_in_no_picture_and_names_no_batch(run, table):
    table.assign(group=table.group.map({0: "Lyon", 1: "Oslo", 2: "Quito"})).to_csv("data.csv", index=False)
    outputs = "-o map.csv --plot map.svg --report page.html"
    assert "Oslo" in run(f"embed data.csv --color group --batch group --exclude group {outputs}").stderr
    for path in ("map.svg", "page.html"):
        assert not re.search(r"\b(Lyon|Oslo|Quito)\b", Path(path).read_text(encoding="utf-8"))


def test_a_streamed_file_is_searched_whole(run, monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 5)) * [4, 3, 1, 1, 1]
    np.save("big.npy", X)
    np.save("map.npy", X[:, :2])
    for name, limit in (("STREAM_ABOVE_BYTES", 1000), ("CHUNK_BYTES", 4000), ("LOADED_ROWS", 100)):
        monkeypatch.setattr(limits, name, limit)
    monkeypatch.setattr(limits, "HELD_CELLS", 1000)
    monkeypatch.setattr(_comparison, "QUICK_EXACT_ROWS", 100)
    result = run("embed big.npy -o ours.npy --standardize --report ours.html")
    assert "Streaming 900 rows" in result.stderr
    assert "from 300 seeded rows, each compared with all 900" in result.stdout
    recall = metrics.knn_recall(X / X.std(axis=0), np.load("ours.npy"))
    assert float(re.search(r"knn +(\S+)", result.stdout)[1]) == pytest.approx(recall, abs=0.02)
    found = json.loads(run("evaluate big.npy map.npy --json --report page.html").stdout)
    true, drawn = (NearestNeighbors(n_neighbors=15).fit(rows).kneighbors()[1] for rows in (X, X[:, :2]))
    assert found["neighbors_kept"] == [np.isin(a, b).mean() for a, b in zip(true, drawn, strict=True)]


def test_scores_say_what_changed_the_distances(run, table):
    table.assign(half=np.arange(150) // 75).to_csv("data.csv", index=False)
    table[["a", "b"]].to_csv("map.csv", index=False)
    assert "\nScores:" in run("evaluate data.csv map.csv --columns a,b,c").stdout
    printed = run("evaluate data.csv map.csv --columns a,b,c --batch half").stdout
    assert "Scores, after batch effects were removed:" in printed
