"""The loop finder's null, its false alarms and its power.

python benchmarks/loops.py null     prints the table of src/uncrumple/_loops/null.py
"""

import argparse

import numpy as np

from uncrumple._loops.bars import strong_bars
from uncrumple._loops.cells import SCALES, all_cells, nearest_others, neighbor_count
from uncrumple._loops.null import RATE_PER_SCALE
from uncrumple.topology import persistence

NULL_DRAWS = {16: 600, 28: 600, 48: 600, 80: 600, 130: 600, 220: 450, 380: 300, 640: 240, 1500: 150, 4000: 120}
TAIL_DRAWS = 18


def uniform_sheet(n, rng):
    return rng.random((n, 2))


def gaussian_sheet(n, rng):
    return rng.normal(size=(n, 2))


def noisy_sheet(n, rng):
    """The noise in each of 20 columns is up to half the spacing of the rows."""
    return np.pad(np.sqrt(n) * uniform_sheet(n, rng), [(0, 0), (0, 18)]) + rng.normal(0, rng.uniform(0, 0.5), (n, 20))


def strongest_bars(points, rng):
    strongest = {}
    for cells in all_cells(points, nearest_others(points, neighbor_count(len(points))), rng):
        if 2 * len(cells.component.rows) > len(points):
            barcode = persistence(cells.paths)[1]
            longest = float(np.log(barcode.intervals[:, 1] / barcode.intervals[:, 0]).max(initial=0))
            bars = strong_bars(cells, barcode, longest)
            strongest[cells.scale] = max((bar.strength for bar in bars), default=longest)
    return strongest


def null():
    """Fit an exponential tail to the strongest bars of many random sheets."""
    rng = np.random.default_rng(0)
    sheets = uniform_sheet, gaussian_sheet, noisy_sheet
    table = {scale: [] for scale in SCALES}
    for n, count in NULL_DRAWS.items():
        draws = [strongest_bars(sheets[draw % len(sheets)](n, rng), rng) for draw in range(count)]
        for scale in SCALES:
            strengths = np.sort([draw[scale] for draw in draws if scale in draw])
            if len(strengths) > count / 2:
                start = strengths[-TAIL_DRAWS - 1]
                slope = (strengths[-TAIL_DRAWS:] - start).mean()
                bound = start + slope * np.log(TAIL_DRAWS / len(strengths) / RATE_PER_SCALE)
                table[scale].append(f"({n}, {bound:.2f}, {slope:.2f})")
    for scale, rows in table.items():
        lines = (", ".join(rows[at : at + 5]) for at in range(0, len(rows), 5))
        print(f"    {scale}: [\n        " + ",\n        ".join(lines) + ",\n    ],")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["null"])
    null()
