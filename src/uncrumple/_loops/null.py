"""How strong a bar can be by chance.

The null is a random flat sheet of as many rows: uniform, Gaussian, an uneven strip, or uniform under noise in more
dimensions. Two are the worst case, for a volume's chance holes are smaller and a line has none.
"""

import numpy as np

from uncrumple._loops.cells import SCALES

FALSE_ALARM_RATE = 0.02  # the chance that such a sheet shows any loop
RATE_PER_SCALE = FALSE_ALARM_RATE / len(SCALES)

# By scale: rows, the strength that is passed at RATE_PER_SCALE, and what more makes that e times rarer.
# `python benchmarks/loops.py null` prints this table.
# fmt: off
_TAILS = {
    0: [
        (16, 1.25, 0.11), (28, 1.49, 0.15), (48, 1.60, 0.07), (80, 1.78, 0.09), (130, 2.00, 0.10),
        (220, 2.22, 0.09), (380, 2.38, 0.10), (640, 2.50, 0.07),
    ],
    32: [
        (16, 0.99, 0.14), (28, 1.25, 0.09), (48, 1.45, 0.09), (80, 1.49, 0.07), (130, 1.44, 0.11),
        (220, 1.29, 0.07), (380, 1.19, 0.10), (640, 0.92, 0.06), (1500, 0.78, 0.03), (4000, 0.75, 0.02),
    ],
    128: [
        (220, 1.38, 0.07), (380, 1.43, 0.09), (640, 1.41, 0.07), (1500, 1.13, 0.06), (4000, 0.91, 0.04),
    ],
    512: [
        (640, 1.37, 0.06), (1500, 1.37, 0.04), (4000, 1.46, 0.08),
    ],
}
# fmt: on


def chance_strength(scale: int, n_rows: int, share: float) -> float:
    """The strength that a loop must pass among `n_rows` searched rows, whose component is `share` of all rows.

    The components divide the false-alarm rate between them by their shares.
    """
    sizes, bounds, slopes = np.array(_TAILS[scale]).T
    bound, slope = (np.interp(np.log(n_rows), np.log(sizes), values) for values in (bounds, slopes))
    return float(bound - slope * np.log(share))
