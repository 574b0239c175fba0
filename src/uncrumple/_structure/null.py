"""How strong a bar can be by chance.

The null is a random flat sheet of as many rows: uniform, Gaussian, an uneven strip, or uniform under noise in more
dimensions. Two are the worst case, for a volume's chance holes are smaller and a line has none.
"""

import numpy as np

from uncrumple._structure.cells import SCALES

FALSE_ALARM_RATE = 0.02  # the chance that such a sheet shows any loop
RATE_PER_SCALE = FALSE_ALARM_RATE / len(SCALES)

# By scale: rows, the strength that is passed at RATE_PER_SCALE, and what more makes that e times rarer.
# `python -m benchmarks.loops null` prints this table.
# fmt: off
_TAILS = {
    0: [
        (16, 1.19, 0.12), (28, 1.43, 0.11), (48, 1.59, 0.07), (80, 1.81, 0.08), (130, 2.00, 0.08),
        (220, 2.25, 0.10), (380, 2.31, 0.06), (640, 2.54, 0.08),
    ],
    32: [
        (16, 1.04, 0.13), (28, 1.27, 0.12), (48, 1.49, 0.12), (80, 1.42, 0.08), (130, 1.39, 0.11),
        (220, 1.15, 0.05), (380, 1.02, 0.06), (640, 0.89, 0.05), (1500, 0.83, 0.05), (4000, 0.87, 0.06),
    ],
    128: [
        (130, 1.47, 0.11), (220, 1.32, 0.07), (380, 1.41, 0.08), (640, 1.35, 0.06), (1500, 1.09, 0.05),
        (4000, 0.93, 0.05),
    ],
    512: [
        (640, 1.44, 0.08), (1500, 1.39, 0.05), (4000, 1.29, 0.05),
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
