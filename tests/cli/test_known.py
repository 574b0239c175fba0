"""The flags for what else is known about the rows, and the columns that commands add."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uncrumple import Uncrumple, metrics
from uncrumple import _limits as limits

pytestmark = pytest.mark.slow

QUICK = "--n-jobs 1"
MAP = ["uncrumple0", "uncrumple1"]


@pytest.fixture
def trials(run):
    """Two trials of three noisy laps, from two sessions."""
    rng = np.random.default_rng(0)
    phase = np.tile(np.linspace(0, 6 * np.pi, 120), 2)
    points = np.column_stack([np.cos(phase), np.sin(phase), 0 * phase]) + rng.normal(0, 0.2, (240, 3))
    frame = pd.DataFrame(points, columns=list("abc"))
    frame = frame.assign(trial=np.repeat([1, 2], 120), session=np.repeat(["x", "y"], 120), half=(phase % 6.28 > 3) + 0)
    frame.to_csv("trials.csv", index=False)
    return frame


def test_time_batches_and_labels_reach_the_model_and_hold_across_chunks(run, trials, monkeypatch):
    columns = "--sequence trial --batch session"
    result = run(f"embed trials.csv {columns} --labels half --supervision 0.3 {QUICK} --model m.safetensors -o map.csv")
    assert "Smoothed through time" in result.stderr
    known = {"sequence": trials.trial, "batch": trials.session}
    model = Uncrumple(sequential=True, supervision=0.3, n_jobs=1, random_state=0)
    wanted = model.fit_transform(trials[list("abc")].to_numpy(), trials.half, **known)
    assert pd.read_csv("map.csv")[MAP].to_numpy() == pytest.approx(wanted, abs=1e-4)

    monkeypatch.setattr(limits, "LOADED_ROWS", 50)
    run(f"transform m.safetensors trials.csv {columns} -o again.csv --plot path.png --path")
    assert pd.read_csv("again.csv")[MAP].to_numpy() == pytest.approx(wanted, abs=1e-4)
    assert "Add --batch COLUMN" in run("transform m.safetensors trials.csv -o no.csv", status=2).stderr
    assert "taken as one" in run("transform m.safetensors trials.csv --batch session -o one.csv").stderr

    found = json.loads(run(f"evaluate trials.csv map.csv {columns} --model m.safetensors --json").stdout)
    prepared = model.prepare(trials[list("abc")].to_numpy(), **known)
    assert found["scores"]["knn"] == pytest.approx(metrics.evaluate(prepared, wanted)["knn"], abs=0.005)


def test_evaluate_smooths_through_time_without_a_model(run, trials):
    trials[["a", "b"]].to_csv("map.csv", index=False)
    found = json.loads(run("evaluate trials.csv map.csv --sequence trial --exclude half --json --report r.html").stdout)
    wanted = metrics.evaluate(trials[list("abc")], trials[["a", "b"]], sequential=True, sequence=trials.trial)
    assert found["scores"] == pytest.approx(wanted)
    assert "Read 240 rows and 3 feature columns" in Path("r.html").read_text(encoding="utf-8")


def test_angles_are_suggested_wrapped_and_written(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(0, 5, 400), "phi": rng.uniform(-180, 180, 400)})
    frame.loc[7, "size"] = np.nan
    frame.to_csv("turns.csv", index=False)
    plain = run(f"embed turns.csv --missing drop --angles {QUICK} -o open.csv")
    assert "add --periodic phi=360" in plain.stderr
    assert "no clear loop" in plain.stderr

    assert (
        "may hold" not in run(f"embed turns.csv --missing drop --periodic phi=360 --angles {QUICK} -o map.csv").stderr
    )
    angle = pd.read_csv("map.csv").angle0
    assert np.flatnonzero(angle.isna()).tolist() == [7]
    assert max(abs(np.exp(1j * (angle - way * np.radians(frame.phi))).mean()) for way in (1, -1)) > 0.97


def test_labels_are_transferred_from_the_map_and_no_torch_is_needed_after_the_fit(run, table):
    table.assign(a=table.a.mask(table.index == 3)).to_csv("gap.csv", index=False)
    run(f"embed gap.csv --missing drop --color group --standardize {QUICK} --model m.safetensors -o map.csv")
    table.drop(columns="group").to_csv("new.csv", index=False)
    transfer = "transform m.safetensors new.csv -o placed.csv --transfer-labels group --labels-from"
    lines = [f"{transfer} map.csv", "denoise new.csv -o clean.csv", "evaluate new.csv placed.csv --model m.safetensors"]
    script = (
        "import sys\nfrom uncrumple._cli import main\n"
        f"for line in {lines!r}:\n    main(line.split(), standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    placed = pd.read_csv("placed.csv", dtype={"group_predicted": str})
    assert placed.group_predicted.tolist() == table.group.astype(str).tolist()
    assert placed.group_confidence.median() > 0.9

    pd.read_csv("map.csv").sort_values("group").to_csv("sorted.csv", index=False)
    assert "another order" in run(f"{transfer} sorted.csv", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--periodic 0", "a period is a positive number"),
        ("--periodic a,b=2pi", "its own period"),
        ("--periodic e=360", "--periodic names 'e'"),
        ("--supervision 0.5", "Add --labels COLUMN"),
        ("--labels group", "only with --supervision"),
        ("--sequence group --no-sequential", "cannot go with"),
        ("--batch group --method mrtg", "no option --batch"),
        ("--angles -o map.npy", "holds only the map"),
    ],
)
def test_flags_that_cannot_work_are_refused_with_the_cause(run, flags, message):
    assert message in run(f"embed data.csv {flags}", status=2).stderr


def test_angles_and_labels_go_into_the_obs_of_a_copied_anndata(run):
    anndata = pytest.importorskip("anndata")
    phase = np.random.default_rng(0).uniform(0, 2 * np.pi, 300)
    obs = pd.DataFrame({"stage": pd.Categorical(np.where(phase < 3, "G1", "S"))}, index=phase.astype(str))
    anndata.AnnData(np.column_stack([np.cos(phase), np.sin(phase)]), obs=obs).write_h5ad("cells.h5ad")
    run(f"embed cells.h5ad --angles {QUICK} --model m.safetensors -o map.h5ad")
    assert anndata.read_h5ad("map.h5ad").obs.angle0.between(0, 2 * np.pi).all()
    run("transform m.safetensors cells.h5ad --transfer-labels stage --labels-from map.h5ad -o new.h5ad")
    assert anndata.read_h5ad("new.h5ad").obs.stage_predicted.tolist() == obs.stage.tolist()
