"""The command that reproduces the paper, on small generated data."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.io import savemat
from sklearn.decomposition import PCA

from benchmarks.paper import data, methods, plan, tables
from benchmarks.paper.__main__ import main
from benchmarks.paper.published import SCORES
from uncrumple import datasets, metrics

pytestmark = pytest.mark.slow


def run(*words):
    result = CliRunner().invoke(main, ["--quick", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    savemat(folder / "pointsCycloOctane.mat", {"pointsCycloOctane": datasets.torus(120, n_features=24).points})
    run("--output", folder, "--real", folder, "--wide-seeds", 1)
    return folder


def test_every_table_and_figure_is_written(output):
    assert {path.stem for path in output.glob("*.md")} == {
        *("table-1", "table-s2", "denoising", "noise", "size", "dimension", "grid", "real")
    }
    figures = {f"figure-{name}" for name in ("2", "3", "s2", "e2", "e3", "e4", "e5", "e6")}
    assert {path.stem for path in output.glob("*.png")} == {*figures, "real"}


def test_table_1_holds_the_scores_over_seeds_beside_the_papers(output):
    points, table = datasets.swiss_roll(200).points, (output / "table-1.md").read_text(encoding="utf-8").splitlines()
    pca, mrtg = (next(row for row in table if row.startswith(f"| Swiss roll | {name} |")) for name in ("PCA", "MRTG"))
    assert f"| {metrics.knn_recall(points, PCA(2).fit_transform(points)):.3f} |" in pca
    knn = pd.read_csv(output / "fits.csv").query("experiment == 'main' and rows == 200 and method == 'MRTG'")["knn"]
    assert knn.nunique() == 2
    assert f"| {knn.mean():.3f} ± {knn.std():.2g} (paper 0.469) |" in mrtg


def test_sweeps_are_scored_against_noisy_and_clean_points(output):
    fits = pd.read_csv(output / "fits.csv").query("experiment == 'noise'")
    assert ((fits["rmse"] == fits["clean.rmse"]) == (fits["noise"] == 0)).all()


def test_a_second_command_makes_only_the_missing_fits(tmp_path):
    only_pca = [word for method in methods.ALL if method != "PCA" for word in ("--skip", method)]
    assert "Made 2 fits" in run("main", "--output", tmp_path, *only_pca)
    next(tmp_path.glob("fits/PCA/spheres*")).unlink()
    assert "Made 1 fits" in run("main", "--output", tmp_path, *only_pca)


def test_the_default_plan_is_the_papers():
    planned = plan.plan(plan.Scale(), [], 10, 10)
    assert len(set(planned["grid"])) == 2 * 10 * 10 * 10
    assert len({run.data for run in planned["partnet"]}) == 12
    shared = set(planned["grid"]) & set(planned["main"])
    models = {run.data.name: methods.build(run.method, run.data.name, 0, dict(run.options)) for run in shared}
    assert {name: (model.topology_weight, model.geometry_weight, model.epochs) for name, model in models.items()} == {
        data.ROLL: (1, 5, 100),
        data.MAMMOTH: (0.5, 0.5, 100),
    }


def test_partnet_is_averaged_over_objects_for_whole_seeds_only():
    rows = [{"data": name, "seed": 0, **dict.fromkeys(SCORES, i)} for i, name in enumerate(datasets.PARTNET_OBJECTS)]
    fits = pd.DataFrame([*rows, rows[0] | {"seed": 1}]).assign(method="PCA")
    (row,) = dict(tables.tables({"partnet": fits}))["table-1"].to_dict("records")
    assert (row["seeds"], float(row["kNN ↑"])) == (1, np.mean(range(12)))


def test_real_data_needs_a_folder_that_holds_some(tmp_path):
    result = CliRunner().invoke(main, ["--real", str(tmp_path)])
    assert result.exit_code == 2
    assert "--real must name a folder" in result.output
