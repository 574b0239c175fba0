"""Uncrumple as a scanpy tool."""

from uncrumple.tl._map import uncrumple

__all__ = ["uncrumple"]
