"""The tether: each row is drawn towards its place in another map, which may have any size and position.

In a fit that is the linear map, and a loose tether picks the same layout each time from several that are about as good.
In an update it is the old map.
"""

import numpy as np


class Tether:
    def __init__(self, anchors: np.ndarray, stiffness: np.ndarray, masses: np.ndarray) -> None:
        """`anchors` is (d, m), and the others (m,)."""
        self.stiffness = stiffness
        self._shares = stiffness * masses / np.vdot(stiffness, masses)
        anchors = anchors - (anchors @ self._shares)[:, None]
        self._anchors = anchors / (np.sqrt(np.vdot(anchors * self._shares, anchors)) or np.float32(1))
        self._moments = self._anchors * self._shares

    def forces(self, z: np.ndarray) -> np.ndarray:
        """Uses only what torch's tensors can do too."""
        wanted = (self._moments.ravel() @ z.ravel()) * self._anchors + (z @ self._shares)[:, None]
        return self.stiffness * (wanted - z)
