"""The paper's layer and losses as PyTorch modules, for use in any network, on any device, in float32 or float64."""

from uncrumple.nn._distortion import RelaxedDistortion
from uncrumple.nn._reconstruction import ManifoldReconstruction
from uncrumple.nn._signature import SignatureLoss

__all__ = ["ManifoldReconstruction", "RelaxedDistortion", "SignatureLoss"]
