"""How strong a bar can be by chance.

The null is a random flat sheet of as many rows: uniform, Gaussian, an uneven strip, or uniform under noise in more
dimensions. Two are the worst case, for a volume's chance holes are smaller and a line has none.
"""

import numpy as np

from uncrumple._structure.cells import SCALES

FALSE_ALARM_RATE = 0.02  # the chance that such a sheet shows any loop
RATE_PER_SCALE = FALSE_ALARM_RATE / len(SCALES)

# By scale: rows, the strength that is passed at RATE_PER_SCALE, and what more makes that e times rarer.
# `python benchmarks/loops.py null` prints this table.
# fmt: off
_TAILS = {
    0: [
        (16, 1.23, 0.14), (28, 1.45, 0.13), (48, 1.63, 0.09), (80, 1.82, 0.10), (130, 1.97, 0.08),
        (220, 2.24, 0.11), (380, 2.36, 0.07), (640, 2.59, 0.11),
    ],
    32: [
        (16, 0.96, 0.12), (28, 1.18, 0.08), (48, 1.48, 0.12), (80, 1.52, 0.11), (130, 1.38, 0.09),
        (220, 1.29, 0.08), (380, 1.12, 0.08), (640, 0.98, 0.07), (1500, 0.83, 0.05), (4000, 0.83, 0.05),
    ],
    128: [
        (220, 1.38, 0.08), (380, 1.35, 0.06), (640, 1.51, 0.10), (1500, 1.12, 0.05), (4000, 0.98, 0.06),
    ],
    512: [
        (640, 1.41, 0.07), (1500, 1.42, 0.05), (4000, 1.39, 0.07),
    ],
}
# fmt: on


def chance_strength(scale: int, n_rows: int, share: float, rate: float) -> float:
    """The strength that a loop must pass among `n_rows` searched rows, whose component is `share` of all rows.

    The components divide the false-alarm `rate` between them by their shares.
    """
    sizes, bounds, slopes = np.array(_TAILS[scale]).T
    bound, slope = (np.interp(np.log(n_rows), np.log(sizes), values) for values in (bounds, slopes))
    return float(bound - slope * np.log(share * rate / FALSE_ALARM_RATE))
