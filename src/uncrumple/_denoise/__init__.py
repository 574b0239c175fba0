"""Neighbours, noise and dimension estimates, denoising, and distances along the manifold."""
