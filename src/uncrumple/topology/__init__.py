"""Persistent homology of a distance matrix, with the edges that open and close each bar."""

from uncrumple.topology._persistence import Barcode, persistence

__all__ = ["Barcode", "persistence"]
