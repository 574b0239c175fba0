"""Batches, the objectives, the optimiser, the one training loop, and devices."""
