"""Raw counts need no flag."""

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tests.signal.tables import agreement, cells
from uncrumple import Uncrumple, _cli

COUNTS, TYPES, RATES = cells(400)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(COUNTS.toarray().astype(int)).add_prefix("gene").to_csv("cells.csv", index=False)
    anndata.AnnData(COUNTS).write_h5ad("cells.h5ad")


def run(line):
    result = CliRunner().invoke(_cli.main, line.split())
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("name", ["cells.csv", "cells.h5ad"])
def test_embed_maps_their_signal_and_says_so(name):
    said = run(f"embed {name} -o map.npy --model model.safetensors")
    assert "depth was divided out. 3 directions carry signal" in said
    assert "by the signal" in said
    assert agreement(np.load("map.npy"), TYPES) > 0.99
    np.testing.assert_allclose(np.load("map.npy"), Uncrumple(random_state=0).fit_transform(COUNTS), atol=1e-3)
    assert "judged by that signal" in " ".join(run(f"evaluate {name} map.npy --model model.safetensors").split())
    assert "give its --model" in " ".join(run(f"evaluate {name} map.npy").split())


def test_noise_0_is_the_way_back():
    assert "signal" not in run("embed cells.csv -o map.npy --noise 0")


def test_denoise_writes_their_rates():
    run("denoise cells.csv -o rates.csv")
    assert np.linalg.norm(pd.read_csv("rates.csv") - RATES) < 0.35 * np.linalg.norm(COUNTS - RATES)
