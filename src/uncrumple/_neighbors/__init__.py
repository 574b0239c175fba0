"""Neighbour search, exact and approximate, and the weighted graph that every consumer shares."""
