"""Choosing an estimator's settings by how well they map held-out rows."""

from uncrumple._tuning.search import tune

__all__ = ["tune"]
