"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from uncrumple.plot._charts import diagram, distances, history
from uncrumple.plot._maps import cloud, compare, denoising, distortion, embedding, enrichment

__all__ = ["cloud", "compare", "denoising", "diagram", "distances", "distortion", "embedding", "enrichment", "history"]
