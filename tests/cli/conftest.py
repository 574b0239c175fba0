import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from uncrumple._cli import main


@pytest.fixture(scope="session")
def table():
    """Three groups of 50 rows in four columns of unlike units, with a name and a numeric label."""
    rng = np.random.default_rng(0)
    group = np.arange(150) % 3
    values = (rng.normal(size=(150, 4)) + 8 * np.eye(4)[group]) * [1, 1, 1, 300]
    return pd.DataFrame(values, columns=list("abcd")).assign(name=[f"r{row}" for row in range(150)], group=group)


@pytest.fixture
def run(tmp_path, monkeypatch, table):
    """Run a command line in a folder that holds `data.csv`, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)

    def run(line, *, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
