"""`embed` and `transform` give what Python gives, row for row."""

import io
import json
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy import sparse

from uncrumple import MRTG, Uncrumple, metrics, report
from uncrumple import _limits as limits
from uncrumple._cli import main

pytestmark = pytest.mark.slow

FEATURES, MAP = list("abcd"), ["uncrumple0", "uncrumple1"]


def coordinates(path):
    return pd.read_csv(path)[MAP].to_numpy()


def test_the_main_job(run, table):
    result = run("embed data.csv --no-records --color group -o map.csv --plot map.png --report map.html --seed 3")
    expected = Uncrumple(random_state=3).fit_transform(table[FEATURES].to_numpy())
    np.testing.assert_allclose(coordinates("map.csv"), expected, atol=1e-6)
    pd.testing.assert_frame_equal(pd.read_csv("map.csv").drop(columns=MAP), table[["name", "group"]])
    printed = dict(line.split()[:2] for line in result.stdout.splitlines()[1:])
    scores = metrics.evaluate(table[FEATURES], expected, records=False)
    assert {name: float(value) for name, value in printed.items()} == pytest.approx(
        {name: scores[name] for name in ("knn", "trust", "continuity", "spearman")}, rel=1e-3
    )
    for said in (
        "150 rows and 4 feature columns: a, b, c, d",
        "not embedded: name, group",
        "--standardize",
        "Finding the manifold",
    ):
        assert said in result.stderr
    assert imread("map.png").std() > 0.01
    assert "r149" in Path("map.html").read_text(encoding="utf-8")


def test_a_pipe_carries_only_the_map(run, table):
    content = table[[*FEATURES, "group"]].to_csv(header=False, index=False)
    result = run("embed - --color -1 --quiet", stdin=content)
    assert pd.read_csv(io.StringIO(result.stdout))["column4"].tolist() == table["group"].tolist()
    assert result.stderr.startswith("Scores")


@pytest.mark.parametrize("n_components", [1, 3, 4])
def test_other_dimensions_can_be_plotted(run, n_components):
    run(f"embed data.csv --n-components {n_components} -o map.npy --plot map.svg")
    assert np.load("map.npy").shape == (150, n_components)
    assert "<svg" in Path("map.svg").read_text(encoding="utf-8")


def test_a_saved_model_reads_columns_by_name_in_both_worlds(run, table):
    table = table.assign(b=table["b"].mask(table.index == 7))
    table.to_csv("data.csv", index=False)
    run("embed data.csv --exclude group --standardize --missing impute --model m.safetensors -o map.csv")
    table.iloc[::-1, ::-1].rename(columns=str.upper).assign(extra=0.5).to_csv("new.csv", sep=";", decimal=",")
    run("transform m.safetensors new.csv -o placed.csv --color group --plot placed.png")
    np.testing.assert_allclose(coordinates("placed.csv")[::-1], coordinates("map.csv"), atol=1e-4)
    model = Uncrumple.load("m.safetensors")
    assert model.preprocess == ["impute", "standardize"]
    np.testing.assert_allclose(model.transform(table[FEATURES]), coordinates("map.csv"), atol=1e-4)

    table.drop(columns="c").to_csv("new.csv")
    assert "lacks 1 of the model's 4 columns: c" in run("transform m.safetensors new.csv", status=2).stderr
    np.save("wide.npy", np.zeros((5, 6)))
    assert "takes 4 columns" in run("transform m.safetensors wide.npy", status=2).stderr


def test_the_report_judges_the_rows_as_the_model_sees_them(run, table, monkeypatch):
    reports = []
    monkeypatch.setattr(report.Report, "save", lambda self, path: reports.append(self))
    run("embed data.csv --color group --standardize -o map.csv --report map.html")
    scaled = table[FEATURES] / table[FEATURES].std(ddof=0)
    assert reports[0].diagnosis.scores == pytest.approx(metrics.evaluate(scaled, coordinates("map.csv")), rel=1e-3)


def test_dropped_rows_keep_their_place(run, table):
    table.assign(a=table["a"].mask(table.index.isin([0, 70]))).to_csv("data.csv", index=False)
    assert "2 missing or infinite values in 2 rows" in run("embed data.csv --no-records", status=2).stderr
    run("embed data.csv --missing drop --color group -o map.csv --plot map.png")
    assert np.flatnonzero(np.isnan(coordinates("map.csv")).any(axis=1)).tolist() == [0, 70]
    assert pd.read_csv("map.csv")["name"].tolist() == table["name"].tolist()


def test_flags_win_over_settings(run):
    Path("best.json").write_text(json.dumps({"locality": 0.9, "max_steps": 5, "unroll": True, "random_state": 8}))
    run("embed data.csv --settings best.json --max-steps 10 --no-refine --no-unroll --model m.safetensors")
    model = Uncrumple.load("m.safetensors")
    assert (model.locality, model.max_steps, model.unroll, model.random_state) == (0.9, 10, False, 8)


def test_the_papers_method(run):
    run("embed data.csv --method mrtg --epochs 1 --hidden-layers 4,3 --model m.safetensors -o map.csv")
    assert list(MRTG.load("m.safetensors").hidden_layers) == [4, 3]
    run("transform m.safetensors data.csv -o placed.csv")
    np.testing.assert_allclose(coordinates("placed.csv"), coordinates("map.csv"), atol=1e-6)


@pytest.mark.parametrize("streamed", [False, True])
def test_anndata_in_and_out(run, monkeypatch, streamed):
    counts = np.random.default_rng(0).poisson(0.5, (120, 70)).astype(np.float32)
    adata = anndata.AnnData(sparse.csr_matrix(counts), obsm={"X_pca": counts[:, :5]}, uns={"kept": 1})
    adata.obs["kind"] = pd.Categorical(["T", "B"] * 60)
    adata.write_h5ad("cells.h5ad")
    if streamed:
        monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
        monkeypatch.setattr(limits, "CHUNK_BYTES", 5000)
    result = run("embed cells.h5ad --log-normalize --color kind -o out.h5ad")
    assert ("Streaming" in result.stderr) == streamed
    written = anndata.read_h5ad("out.h5ad")
    expected = Uncrumple(preprocess=["log_normalize"], random_state=0).fit_transform(adata.X)
    np.testing.assert_allclose(written.obsm["X_uncrumple"], expected, atol=1e-4)
    assert (written.uns["kept"], (written.X != adata.X).nnz) == (1, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed absent.csv", "does not exist"),
        ("embed data.csv -o data.csv", "never overwritten"),
        ("embed data.csv -o absent/map.csv", "No such file"),
        ("embed data.csv --plot map.bmp", "must end in"),
        ("embed data.csv --color grop", "Did you mean 'group'"),
        ("embed data.csv --locality 7", "locality"),
        ("embed data.csv --max-steps 2.5", "not a valid integer"),
        ("embed data.csv --epochs 3", "no option --epochs"),
        ("embed data.csv --method mrtg --unroll", "no option --unroll"),
        ("embed data.csv --settings data.csv", "is not JSON"),
        ("embed data.csv --log-normalize", "negative values"),
        ("embed data.csv --sep ab", "one character"),
        ("transform data.csv data.csv", "not an Uncrumple model"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(run, line, message):
    assert message in run(line, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


@pytest.mark.parametrize("estimator", [Uncrumple, MRTG])
def test_every_option_has_a_flag(estimator):
    flags = {param.name for param in main.commands["embed"].params}
    spelt_otherwise = {"preprocess", "verbose"}
    assert set(estimator().get_params()) - spelt_otherwise <= flags


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from uncrumple._cli import main\n"
        "for words in [[], *([name] for name in main.commands)]: main([*words, '--help'], standalone_mode=False)\n"
        "print('loaded:', *sorted({'torch', 'numba', 'numpy', 'pandas'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--log-normalize" in output
    assert output.splitlines()[-1] == "loaded:"
