"""A map is judged by the distances that it set out to keep."""

import numpy as np
import pandas as pd
import pytest

from uncrumple import diagnose
from uncrumple.metrics import evaluate

N = 300
STEPS = np.arange(N)
NOISE = np.random.default_rng(0).normal(size=(N, 6))


def ring(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def test_angles_wrap_round():
    degrees = np.random.default_rng(0).uniform(-180, 180, N)
    table = pd.DataFrame({"phi": degrees})
    Z = ring(np.radians(degrees))
    assert evaluate(table, Z, periodic={"phi": 360})["spearman"] == pytest.approx(1)
    assert evaluate(table, Z)["spearman"] < 0.8
    assert not diagnose(table, Z, periodic={"phi": 360}).false_neighbors.any()


def test_rows_in_time_order_are_smoothed_within_their_sequences():
    trial = STEPS % 2
    Z = ring(STEPS / 30 + np.pi * trial)
    X = np.pad(Z, ((0, 0), (0, 4))) + NOISE
    assert evaluate(X, Z, sequential=True, sequence=trial)["spearman"] > 0.75 > 0.4 > evaluate(X, Z)["spearman"]
    with pytest.raises(ValueError, match="sequential=True"):
        evaluate(X, Z, sequence=trial)


def test_a_batchs_effect_is_not_held_against_the_map():
    batch = STEPS % 2
    Z = 8 * ring(2 * np.pi * (STEPS % 3) / 3) + NOISE[:, :2]
    X = np.column_stack([Z, 5.0 * batch])
    assert evaluate(X, Z, batch=batch)["knn"] > evaluate(X, Z)["knn"] + 0.1
    found = diagnose(X, Z, batch=batch)
    assert "batch" not in {finding.kind for finding in found.findings}
    assert "after batch effects were removed" in str(found)


def test_labels_count_only_with_supervision():
    y = NOISE[:, 0] > 0
    Z = np.column_stack([5.0 * y, NOISE[:, 1]])
    plain = evaluate(NOISE, Z)
    assert evaluate(NOISE, Z, y=y) == plain
    assert evaluate(NOISE, Z, y=y, supervision=1)["spearman"] > plain["spearman"] + 0.2


def test_prepared_rows_are_left_as_they_are():
    X = NOISE + STEPS[:, None] / 50
    found = diagnose(X, X, sequential=True, batch=STEPS % 2, prepared=True)
    assert found.scores["knn"] == 1
