"""What denoising found and did, in numbers and in words."""

from dataclasses import dataclass

_REASONS = {
    "off": "the noise was given as 0",
    "few rows": "there are too few distinct rows to tell noise from structure",
    "no room": "the columns are discrete, or the data fills every dimension that it has",
    "no sheet": "the rows do not lie near a bent curve or a surface, so noise cannot be told from signal",
    "unrelated": "the columns do not vary together, so counting noise cannot be told from signal",
    "detail": "what lies off the manifold behaves as its own detail does, and not as noise",
}
_NAMES = {"isotropic": "isotropic noise", "correlated": "correlated noise", "counts": "counting noise"}


@dataclass(frozen=True)
class Findings:
    """Lengths are in the units of the principal components."""

    noise_model: str
    noise: float
    dim: int
    smoothness: float
    moved_share: float  # NaN, as the distance is, where it was not recorded
    moved_distance: float  # the median, among rows that moved
    reason: str | None = None  # why nothing moved: a key of _REASONS

    def summary(self, scale: float) -> str:
        """One or two sentences, with lengths multiplied by `scale`."""
        if self.reason:
            return f"No point moved: {_REASONS[self.reason]}."
        start = "On a variance-stabilised scale, found" if self.noise_model == "counts" else "Found"
        found = f"{start} {_NAMES[self.noise_model]} of {self.noise * scale:.3g} and intrinsic dimension {self.dim}."
        if not self.moved_share >= 0:
            return found
        share = f"{self.moved_share:.0%}" if self.moved_share >= 0.01 else "Under 1%"
        return f"{found} {share} of the points moved, typically by {self.moved_distance * scale:.3g}."
