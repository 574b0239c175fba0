"""Giving a row the label of its neighbours."""

import numpy as np


def vote(codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The winning code (m,) among each row's neighbours (m, k), and its share (m,) of their weight.

    A neighbour with the code -1 has no label and abstains. Where all do, the result is -1 with a share of 0.
    """
    weights = np.where(codes >= 0, weights, 0)
    tallies = np.einsum("mjk,mk->mj", codes[:, :, None] == codes[:, None], weights)
    winners = np.where(codes >= 0, tallies, -1).argmax(1)[:, None]
    shares = np.take_along_axis(tallies, winners, 1)[:, 0] / np.maximum(weights.sum(1), np.finfo(float).tiny)
    return np.take_along_axis(codes, winners, 1)[:, 0], shares
