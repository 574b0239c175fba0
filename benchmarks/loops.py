"""The loop finder's null, its false alarms and its power.

python -m benchmarks.loops null                   prints the table of src/uncrumple/_structure/search.py
python -m benchmarks.loops alarms                 counts the loops found in data that has none
python -m benchmarks.loops ordinary               the same in ordinary tables, with the holes that `diagnose` calls real
python -m benchmarks.loops power [--real FOLDER]  counts those found in data that has some, and scores their angles

FOLDER holds COIL20.mat and dataHD.mat.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter1d
from sklearn.decomposition import PCA

from benchmarks.ordinary import ordinary_table
from uncrumple import diagnose, find_loops
from uncrumple._neighbors.index import ExactIndex
from uncrumple._structure.cells import SCALES, all_cells, neighbor_count
from uncrumple._structure.search import RATE_PER_SCALE, strong_bars
from uncrumple.topology import persistence

NULL_DRAWS = {16: 600, 28: 600, 48: 600, 80: 600, 130: 600, 220: 450, 380: 300, 640: 240, 1500: 150, 4000: 120}
TAIL_DRAWS = 18
LEAST_SLOPE = 0.05  # coarse cells pile their bars up at a ratio of 2, which hides the tail from so few draws
ALARM_DRAWS = {60: 60, 300: 30, 1500: 10}
POWER_DRAWS = 5
ORDINARY_TABLES = 300


def uniform_sheet(n, rng):
    return rng.random((n, 2))


def gaussian_sheet(n, rng):
    return rng.normal(size=(n, 2))


def uneven_strip(n, rng):
    """Up to six times as long as wide, and three times as dense at one end."""
    return np.column_stack([rng.uniform(1, 3, n) ** 2 / 8 * rng.uniform(1, 6), rng.random(n)])


def noisy_sheet(n, rng):
    """The noise in each of 20 columns is up to half the spacing of the rows."""
    return np.pad(np.sqrt(n) * uniform_sheet(n, rng), [(0, 0), (0, 18)]) + rng.normal(0, rng.uniform(0, 0.5), (n, 20))


def strongest_bars(points, rng):
    strongest = {}
    for cells in all_cells(points, ExactIndex(points).own_neighbors(neighbor_count(len(points)))[1], rng):
        if 2 * len(cells.component.rows) > len(points):
            barcode = persistence(cells.paths)[1]
            longest = float(np.log(barcode.intervals[:, 1] / barcode.intervals[:, 0]).max(initial=0))
            bars = strong_bars(cells, barcode, longest)
            strongest[cells.scale] = max((bar.strength for bar in bars), default=longest)
    return strongest


def null():
    """Fit an exponential tail to the strongest bars of many random sheets."""
    rng = np.random.default_rng(0)
    sheets = uniform_sheet, gaussian_sheet, uneven_strip, noisy_sheet
    table = {scale: [] for scale in SCALES}
    for n, count in NULL_DRAWS.items():
        draws = [strongest_bars(sheets[draw % len(sheets)](n, rng), rng) for draw in range(count)]
        for scale in SCALES:
            strengths = np.sort([draw[scale] for draw in draws if scale in draw])
            if len(strengths) > count / 2:
                start = strengths[-TAIL_DRAWS - 1]
                slope = max((strengths[-TAIL_DRAWS:] - start).mean(), LEAST_SLOPE)
                bound = start + slope * np.log(TAIL_DRAWS / len(strengths) / RATE_PER_SCALE)
                table[scale].append(f"({n}, {bound:.2f}, {slope:.2f})")
    for scale, rows in table.items():
        lines = (", ".join(rows[at : at + 5]) for at in range(0, len(rows), 5))
        print(f"    {scale}: [\n        " + ",\n        ".join(lines) + ",\n    ],")


def sphere(n, rng):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def tree(n, rng):
    """Five straight branches from one root."""
    return rng.random((n, 1)) * rng.normal(size=(5, 10))[rng.integers(5, size=n)] + rng.normal(0, 0.1, (n, 10))


def blobs(n, rng):
    return rng.normal(size=(n, 10)) + rng.normal(0, 3, (6, 10))[rng.integers(6, size=n)]


def small_groups(n_columns, n, rng):
    """Of twelve rows each, which is fewer than a row has neighbours."""
    return rng.normal(size=(n, n_columns)) + rng.normal(0, 20, (n // 12, n_columns))[np.arange(n) % (n // 12)]


def rated(n, rng):
    """A measurement beside a rating from 1 to 5."""
    return np.column_stack([rng.normal(0, rng.uniform(0.5, 2) * n / 500, n), rng.integers(1, 6, n)])


def answers(n, rng):
    """Three related answers from 1 to 7."""
    return np.clip(np.round(4 + rng.normal(size=(n, 1)) + rng.normal(size=(n, 3))), 1, 7)


def smoothed_noise(n_columns, n, rng):
    return gaussian_filter1d(rng.normal(size=(n, n_columns)), 6, axis=0)


def alarms():
    kinds = {
        "uniform sheet": uniform_sheet,
        "Gaussian sheet": gaussian_sheet,
        "uneven strip": uneven_strip,
        "noisy sheet in 20-D": noisy_sheet,
        "Gaussian in 10-D": lambda n, rng: rng.normal(size=(n, 10)),
        "sphere": sphere,
        "tree": tree,
        "six blobs": blobs,
        **{f"small groups in {width}-D": partial(small_groups, width) for width in (2, 6)},
        "a measurement and a rating": rated,
        "three answers": answers,
        **{f"smoothed noise in {width}-D, sequential": partial(smoothed_noise, width) for width in (2, 3, 10)},
    }
    rng = np.random.default_rng(1)  # not the null's
    for name, make in kinds.items():
        search = partial(find_loops, sequential="sequential" in name)
        counts = (f"{sum(bool(search(make(n, rng))) for _ in range(c))} of {c}" for n, c in ALARM_DRAWS.items())
        print(f"| {name} | {' | '.join(counts)} |", flush=True)


def ordinary():
    found = vouched = 0
    for seed in range(ORDINARY_TABLES):
        table = ordinary_table(seed, max_rows=5000, max_columns=300)
        if find_loops(table.points):
            found += 1
            loops = diagnose(table.points, PCA(2, random_state=0).fit_transform(table.points)).loops
            vouched += any(loop.status == "kept" for loop in loops)
            print(f"table {seed}: {table.description}", flush=True)
    print(f"Of {ORDINARY_TABLES} tables, {found} show a loop. In {vouched}, the verdict on a PCA map calls it real.")


def circles(n, count, n_columns, noise, rng):
    """A ring, or with two circles a flat torus."""
    angles = rng.uniform(0, 2 * np.pi, (count, n))
    points = np.pad(np.vstack([np.cos(angles), np.sin(angles)]).T, [(0, 0), (0, n_columns - 2 * count)])
    return points + rng.normal(0, noise, points.shape), angles


def doughnut(n, rng):
    a, b = angles = rng.uniform(0, 2 * np.pi, (2, n))
    radius = 1 + 0.4 * np.cos(b)
    return np.column_stack([radius * np.cos(a), radius * np.sin(a), 0.4 * np.sin(b)]), angles


def cell_cycle(n, rng):
    """Log-normalised, overdispersed counts of 400 genes, of which 100 cycle. Two fifths of the cells linger in G1."""
    phase = np.where(rng.random(n) < 0.4, rng.vonmises(0, 2, n), rng.uniform(-np.pi, np.pi, n))
    swing = 1.2 * rng.random(400) * (np.arange(400) < 100) * np.cos(phase[:, None] - rng.uniform(0, 2 * np.pi, 400))
    counts = rng.poisson(
        np.exp(rng.normal(size=400) + swing + rng.normal(0, 0.3, (n, 1))) * rng.gamma(5, 0.2, (n, 400))
    )
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / totals * np.median(totals)), phase[None]


def agreement(loops, truth):
    """1 where some loop's angle is the true one, up to turning and mirroring."""
    known = np.isfinite(truth)
    errors = ((loop.angles - way * truth)[known] for loop in loops for way in (1, -1))
    return max((abs(np.nan_to_num(np.exp(1j * error)).mean()) for error in errors), default=0)


def power(folder):
    kinds = {
        "ring, 60 rows, noise 0.05": partial(circles, 60, 1, 2, 0.05),
        "ring, 150 rows, noise 0.1": partial(circles, 150, 1, 2, 0.1),
        "ring in 50-D, 1,000 rows, noise 0.35": partial(circles, 1000, 1, 50, 0.35),
        "ring in 50-D, 1,000 rows, noise 0.45": partial(circles, 1000, 1, 50, 0.45),
        "flat torus in 50-D, 1,500 rows, noise 0.2": partial(circles, 1500, 2, 50, 0.2),
        "doughnut in 3-D, 2,000 rows": partial(doughnut, 2000),
        "simulated cell cycle, 1,500 cells": partial(cell_cycle, 1500),
    }
    rng = np.random.default_rng(0)
    for name, make in kinds.items():
        draws = [(find_loops(points), truths) for points, truths in (make(rng) for _ in range(POWER_DRAWS))]
        right = [min(agreement(loops, one) for one in truths) for loops, truths in draws if len(loops) == len(truths)]
        print(f"| {name} | {len(right)} of {POWER_DRAWS} | {f'{min(right):.2f}' if right else ''} |", flush=True)
    if folder:
        file = loadmat(folder / "dataHD.mat")
        rates = np.sqrt(gaussian_filter1d(file["Qrun"].astype(float), 20, axis=0)[::20])
        for sequential in (False, True):
            loops = find_loops((rates - rates.mean(axis=0)) / rates.std(axis=0), sequential=sequential)
            print(f"head direction, {sequential=}: {len(loops)} loop, {agreement(loops, file['angRun'][::20, 1]):.2f}")
        file = loadmat(folder / "COIL20.mat")
        owners = [np.bincount(file["Y"].ravel()[loop.rows]) for loop in find_loops(file["X"])]
        objects = {counts.argmax() for counts in owners if counts.max() >= 0.9 * counts.sum()}
        print(f"COIL-20: {len(owners)} loops; {len(objects)} objects have one of their own")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["null", "alarms", "ordinary", "power"])
    parser.add_argument("--real", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    {"null": null, "alarms": alarms, "ordinary": ordinary, "power": partial(power, arguments.real)}[arguments.part]()
