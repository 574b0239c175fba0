"""The manual's weights for the losses, on real images."""

import pytest
import torch
from sklearn.datasets import load_digits

from benchmarks.own_network import BOTH, measure


@pytest.mark.slow
def test_the_terms_even_out_a_map_of_images_and_keep_its_classes_apart():
    with torch.random.fork_rng():
        accuracy, decoding, _, distortion = measure(*load_digits(return_X_y=True), seed=0, steps=400, **BOTH)
    assert accuracy > 0.75
    assert decoding < 0.55
    assert distortion < 0.2
