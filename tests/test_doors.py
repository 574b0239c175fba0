"""Whatever holds the rows, and whichever function or command is asked, the answer is the same."""

from pathlib import Path

import dask.array as da
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import torch
import zarr
from click.testing import CliRunner
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

from uncrumple import MRTG, Uncrumple, datasets, diagnose, find_groups, find_loops, metrics, report, to_onnx
from uncrumple._cli import main

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
KINDS = np.arange(240) % 4
WIDE = np.maximum(3 * RNG.normal(size=(4, 90))[KINDS] + RNG.normal(size=(240, 90)) - 1, 0)
Z = np.linalg.svd(WIDE - WIDE.mean(0), full_matrices=False)[0][:, :2]
CUSTOMERS = pd.DataFrame(
    (9 * np.eye(4)[KINDS] + RNG.normal(size=(240, 4))) * [8, 1.5, 20, 0.02],
    columns=["age", "visits", "cart", "returns"],
).assign(income=RNG.normal(50_000, 15_000, 240))
CUSTOMERS = CUSTOMERS.round(4)
CONTAINERS = {
    "csr_matrix": sparse.csr_matrix,
    "csc_matrix": sparse.csc_matrix,
    "coo_array": sparse.coo_array,
    "dask": lambda X: da.from_array(X, (100, 30)),
    "sparse dask": lambda X: da.from_array(X, (100, 30)).map_blocks(sparse.csr_matrix),
    "zarr": lambda X: zarr.array(X, chunks=(50, 90)),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "tensor": lambda X: torch.tensor(X, requires_grad=True),
    "list": np.ndarray.tolist,
    "masked": np.ma.array,
}
FUNCTIONS = {
    "evaluate": lambda X, **options: metrics.evaluate(X, Z, **options),
    "diagnose": lambda X, **options: diagnose(X, Z, **options).scores,
    "report": lambda X, **options: report.build(X, Z, **options).diagnosis.scores,
    "find_groups": lambda X, **options: numbers_of(find_groups(X, **options)).tolist(),
    "find_loops": lambda X, **options: len(find_loops(X, **options)),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def numbers_of(groups):
    numbers = np.empty(sum(len(group.rows) for group in groups), int)
    for group in groups:
        numbers[group.rows] = group.rows[0]
    return numbers


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(words):
        result = CliRunner().invoke(main, words.split())
        assert result.exit_code == 0, result.output
        return result

    return invoke


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_takes_every_container(name):
    expected = pytest.approx(FUNCTIONS[name](WIDE), rel=1e-6)
    for held_in, convert in CONTAINERS.items():
        if name != "report" or held_in in ("csr_matrix", "dask", "tensor"):
            assert FUNCTIONS[name](convert(WIDE)) == expected, held_in


@each_function
@pytest.mark.parametrize("convert", [lambda X: X, da.from_array], ids=["in memory", "dask"])
def test_a_mask_is_never_ignored(function, convert):
    hidden = np.random.default_rng(0).random(WIDE.shape) < 0.05
    with pytest.raises(ValueError, match="masked"):
        function(convert(np.ma.array(np.where(hidden, -9999, WIDE), mask=hidden)))


@each_function
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "cosine", "periodic": 360}, "periodic cannot be combined"),
        ({"metric": "manhattan", "batch": KINDS}, "batch works on coordinates"),
        ({"metric": "cosine", "records": True}, "cannot go with records=True"),
        ({"records": "yes"}, "records must be"),
        ({"model": StandardScaler().fit(WIDE)}, "one of Uncrumple's estimators"),
        ({"model": Uncrumple()}, "not fitted"),
    ],
)
def test_every_function_refuses_what_the_estimator_refuses(function, options, cause):
    with pytest.raises(ValueError, match=cause):
        function(WIDE, **options)


@each_function
def test_a_model_says_how_to_see_the_rows(function):
    batch = np.arange(240) // 120
    X = (WIDE + 2 * batch[:, None]) * np.geomspace(1, 1000, 90)
    X[::7, 0] = np.nan
    model = Uncrumple(preprocess=["impute", "standardize"], random_state=0).fit(X, batch=batch)
    assert function(X, model=model, batch=batch) == pytest.approx(function(model.prepare(X, batch=batch)), rel=1e-6)
    with pytest.raises(ValueError, match="brings its own periodic"):
        function(X, model=model, batch=batch, periodic=360)


def test_the_papers_model_and_another_metric_can_judge_too():
    model = MRTG(epochs=1, random_state=0).fit(WIDE)
    for metric in (None, "cosine", "manhattan"):
        expected = pytest.approx(metrics.evaluate(WIDE, Z, metric=metric))
        assert metrics.evaluate(WIDE, Z, model=model, metric=metric) == expected


def test_groups_are_found_through_batches():
    batch = np.arange(240) // 120
    X = WIDE + batch[:, None] * np.random.default_rng(1).normal(0, 1.5, 90)
    assert len(find_groups(X)) == 8
    assert adjusted_rand_score(KINDS, numbers_of(find_groups(X, batch=batch))) == 1


def test_records_may_be_an_array_of_objects_and_have_other_names():
    table = CUSTOMERS.assign(plan=np.array(list("abcd"))[KINDS])
    for rows in (table, table.to_numpy(), table.to_numpy().tolist()):
        groups = find_groups(rows, records=True, feature_names=[name.upper() for name in table])
        assert [group.name for group in groups] == [
            group.name for group in find_groups(table.rename(columns=str.upper))
        ]


def test_a_loop_is_found_among_records():
    ring = datasets.circle(400, noise=0.03).points
    table = pd.DataFrame({"tide": ring[:, 0], "current": 1000 * ring[:, 1]})
    assert len(find_loops(table)) == 1
    assert not find_loops(table, records=False)


def test_unlike_numbers_are_records_unless_refused():
    assert adjusted_rand_score(KINDS, numbers_of(find_groups(CUSTOMERS))) == 1
    assert adjusted_rand_score(KINDS, numbers_of(find_groups(CUSTOMERS.to_numpy(), records=True))) == 1
    for table, records in ((CUSTOMERS, False), (CUSTOMERS.to_numpy(), "auto")):
        assert adjusted_rand_score(KINDS, numbers_of(find_groups(table, records=records))) < 0.1


@pytest.mark.filterwarnings("ignore:Taken for labels")
@pytest.mark.parametrize(
    ("table", "options", "flags"),
    [
        (CUSTOMERS, {}, ""),
        (CUSTOMERS, {"records": False}, "--no-records"),
        (CUSTOMERS, {"preprocess": ["standardize"]}, "--standardize"),
        (CUSTOMERS.assign(name=[f"c{at}" for at in range(240)], plan=list("abc") * 80).iloc[:, ::-1], {}, ""),
        (CUSTOMERS[["age", "cart"]].assign(plan=list("abc") * 80, is_new=KINDS == 1), {}, ""),
        (CUSTOMERS[["age", "cart"]].assign(plan=list("abc") * 80), {"records": True}, "--records"),
        (
            CUSTOMERS.assign(hour=np.arange(240) % 24),
            {"records": True, "metric": "manhattan", "periodic": {"hour": 24}},
            "--records --metric manhattan --periodic hour=24",
        ),
    ],
)
def test_a_frame_is_mapped_like_its_file(run, table, options, flags):
    table.to_csv("table.csv", index=False)
    run(f"embed table.csv -o map.npy {flags}")
    model = Uncrumple(random_state=0, **options).fit(pd.read_csv("table.csv", float_precision="round_trip"))
    np.testing.assert_allclose(np.load("map.npy"), model.embedding_, atol=1e-6 * np.ptp(model.embedding_))
    model.save("model.safetensors")
    run("transform model.safetensors table.csv -o placed.npy")
    np.testing.assert_allclose(np.load("placed.npy"), model.embedding_, atol=1e-6 * np.ptp(model.embedding_))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_records_of_numbers_are_placed_lazily():
    model, rows = Uncrumple(random_state=0).fit(CUSTOMERS), da.from_array(CUSTOMERS.to_numpy(), (100, 2))
    np.testing.assert_allclose(model.transform(rows).compute(), model.embedding_)
    np.testing.assert_allclose(model.denoise(rows), model.denoise(CUSTOMERS))
    assert adjusted_rand_score(KINDS, numbers_of(find_groups(rows, model=model))) == 1


def test_records_of_numbers_are_exported(tmp_path):
    table = CUSTOMERS.assign(hour=np.arange(240) % 24)
    model = Uncrumple(periodic={"hour": 24}, random_state=0).fit(table[:200])
    to_onnx(model, tmp_path / "map.onnx", dtype=np.float64)
    rows = table[200:].to_numpy(copy=True)
    rows[0, 0] = np.nan
    (placed,) = onnxruntime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": rows})
    np.testing.assert_allclose(placed[1:], model.transform(table[201:]), atol=1e-5)
    assert np.isnan(placed[0]).all()


def test_sparse_counts_get_groups_and_angles_from_the_command(run):
    sparse.save_npz("counts.npz", sparse.csr_matrix(np.random.default_rng(0).poisson(WIDE)))
    run("embed counts.npz --log-normalize --groups --angles -o map.csv")
    assert adjusted_rand_score(KINDS, pd.read_csv("map.csv")["uncrumple_group"]) == 1


@pytest.mark.parametrize("exclude", ["secret,secret2", "secret*", "5,6"])
def test_a_model_remembers_what_was_excluded(run, exclude):
    def table(rows, word):
        secrets = {"secret": [f"{word}{at % 5}" for at in range(240)], "secret2": [f"{word}{at}" for at in range(240)]}
        return CUSTOMERS.assign(**secrets)[rows]

    def pages(word):
        for name, rows in {"a": slice(160), "b": slice(160, 200), "c": slice(200, None)}.items():
            table(rows, word).to_csv(f"{name}.csv", index=False)
        run(f"embed a.csv --exclude {exclude} -o map.csv --model m.safetensors")
        run("evaluate a.csv map.csv --model m.safetensors --report a.html")
        run("update m.safetensors b.csv -o map.csv")
        run("update m.safetensors c.csv -o map.csv --color secret --report c.html")
        return [Path(name).read_text(encoding="utf-8") for name in ("a.html", "c.html")]

    assert pages("hidden") == pages("unseen")


def test_a_fault_of_ours_is_not_blamed_on_the_user(run, monkeypatch):
    np.save("rows.npy", WIDE)
    Path("settings.json").write_text('{"preprocess": 5}')
    assert CliRunner().invoke(main, ["embed", "rows.npy", "--settings", "settings.json"]).exit_code == 2
    monkeypatch.setattr(Uncrumple, "fit", lambda *arguments: len(None))
    assert isinstance(CliRunner().invoke(main, ["embed", "rows.npy"]).exception, TypeError)
