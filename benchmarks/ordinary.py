"""Seeded tables like those that people really have, with their truth. None holds a loop or a curved manifold."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

COLUMN_KINDS = ("plain", "skewed", "yes/no", "rating", "rounded", "constant")
NOISE_KINDS = ("even", "uneven", "heavy tails", "correlated", "counts")


@dataclass(frozen=True)
class Table:
    points: np.ndarray  # (n, D)
    clean: np.ndarray  # (n, D) the same without the noise of measuring, which only plain columns have
    groups: np.ndarray  # (n,) -1 for an outlier
    kinds: np.ndarray  # (D,) each one of COLUMN_KINDS
    description: str


def ordinary_table(seed: int, max_rows: int = 20_000, max_columns: int = 2000, max_cells: int = 4_000_000) -> Table:
    """Groups of unequal size and shape, each spread along a few straight factors, seen through mixed columns."""
    rng = np.random.default_rng([seed, 1])
    n_rows = _log_uniform(rng, 50, max_rows)
    n_columns = _log_uniform(rng, 2, min(max_columns, max_cells // n_rows))
    n_factors = _log_uniform(rng, 1, min(n_columns, 20))
    n_groups = _log_uniform(rng, 1, min(12, n_rows // 20))

    groups = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.ones(n_groups)))
    if has_rare_group := rng.random() < 0.3:
        groups[rng.choice(n_rows, min(10, n_rows // 8), replace=False)] = n_groups
    clean = _factors(rng, groups, n_factors, n_columns)
    noise = rng.choice([0.0, 0.1, 0.3, 1.0]) * np.sqrt(min(1, 10 / n_columns))
    points = clean + rng.normal(0, noise, clean.shape)

    kinds = np.full(n_columns, "plain", dtype=object)
    if rng.random() < 0.6:
        kinds[1:] = rng.choice(COLUMN_KINDS, n_columns - 1, p=rng.dirichlet([3, 1, 1, 1, 1, 0.3]))
    for column in np.flatnonzero(kinds != "plain"):
        clean[:, column] = points[:, column] = _recorded(points[:, column], kinds[column], rng)

    n_outliers = int(rng.integers(1, 2 + n_rows // 200)) if rng.random() < 0.3 else 0
    for row in rng.choice(n_rows, n_outliers, replace=False):
        jump = rng.normal(size=n_columns) * (kinds == "plain")
        jump *= rng.uniform(4, 12) * np.sqrt(points.var(0).sum()) / np.linalg.norm(jump)
        points[row] += jump
        clean[row] += jump
        groups[row] = -1
    rows, n_copies = _with_copies(rng, n_rows)

    description = (
        f"{n_rows:,} x {n_columns:,}, {n_groups} groups{' and a rare one' * has_rare_group}, {n_factors} factors, "
        f"noise {noise:.2g}, {np.mean(kinds == 'plain'):.0%} plain, {n_outliers} outliers, {n_copies} copies"
    )
    return Table(points[rows], clean[rows], groups[rows], kinds, description)


def wide_table(seed: int, max_rows: int = 6000) -> Table:
    """Such groups in 65 columns or more, under noise of one of NOISE_KINDS. For counts, `clean` is the log rates."""
    rng = np.random.default_rng([seed, 2])
    n_rows, n_columns = _log_uniform(rng, 150, max_rows), _log_uniform(rng, 65, 2000)
    n_factors, n_groups = _log_uniform(rng, 2, 20), _log_uniform(rng, 1, min(12, n_rows // 40))
    groups = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.full(n_groups, 2)))
    if has_rare_group := rng.random() < 0.3:
        groups[rng.choice(n_rows, 12, replace=False)] = n_groups
    clean = _factors(rng, groups, n_factors, n_columns)
    kind, level = NOISE_KINDS[seed % len(NOISE_KINDS)], rng.choice([0.03, 0.3, 1.0])
    noise = rng.standard_t(3, clean.shape) / np.sqrt(3) if kind == "heavy tails" else rng.normal(size=clean.shape)
    if kind == "uneven":
        noise *= rng.lognormal(0, 0.5, (n_rows, 1)) * rng.lognormal(0, 0.5, n_columns)
    if kind == "correlated":
        noise = lfilter([0.8], [1, -0.6], noise, axis=1)
    points = clean + level * noise
    if kind == "counts":
        shares = softmax(rng.normal(0, 1.5, n_columns) + 0.6 * clean / clean.std(), axis=1)
        points = rng.poisson(shares * rng.lognormal(np.log(400 / level), 0.5, (n_rows, 1))).astype(float)

    n_outliers = int(rng.integers(1, 2 + n_rows // 200)) if kind != "counts" and rng.random() < 0.3 else 0
    outliers = rng.choice(n_rows, n_outliers, replace=False)
    points[outliers] += rng.normal(0, rng.uniform(4, 12) * points.std(), (n_outliers, n_columns))
    groups[outliers] = -1
    rows, n_copies = _with_copies(rng, n_rows)
    description = (
        f"{n_rows:,} x {n_columns:,}, {n_groups} groups{' and a rare one' * has_rare_group}, {n_factors} factors, "
        f"{kind} at {level:g}, {n_outliers} outliers, {n_copies} copies"
    )
    return Table(points[rows], clean[rows], groups[rows], np.full(n_columns, "plain"), description)


def _with_copies(rng: np.random.Generator, n_rows: int) -> tuple[np.ndarray, int]:
    """Shuffled row numbers, and how many of them repeat another."""
    n_copies = int(rng.uniform(0.02, 0.3) * n_rows) if rng.random() < 0.25 else 0
    rows = rng.permutation(np.r_[np.arange(n_rows - n_copies), rng.integers(n_rows - n_copies, size=n_copies)])
    return rows, n_copies


def _log_uniform(rng: np.random.Generator, least: int, most: int) -> int:
    return int(np.exp(rng.uniform(np.log(least), np.log(most + 1))))


def _factors(rng: np.random.Generator, groups: np.ndarray, n_factors: int, n_columns: int) -> np.ndarray:
    """Each group is a box or an ellipsoid of its own proportions. The centres lie along one line or spread out."""
    count = groups.max() + 1
    width = min(n_columns, n_factors + count)
    centres = rng.normal(size=(count, width)) * rng.uniform(4, 14) / np.sqrt(2 * width)
    if width < 4 or rng.random() < 0.2:  # in few dimensions, groups placed at random would often join into a ring
        centres = np.outer(np.arange(count) * rng.uniform(3, 10), np.eye(width)[0])
    frame = np.linalg.qr(rng.normal(size=(width, width)))[0]
    latent = centres[groups]
    for group in range(count):
        size = (np.sum(groups == group), n_factors)
        draws = rng.normal(size=size) if rng.random() < 0.7 else rng.uniform(-1.7, 1.7, size)
        latent[groups == group] += (draws * rng.lognormal(-0.2, 0.5, n_factors)) @ frame[:n_factors]
    return latent @ np.linalg.qr(rng.normal(size=(n_columns, width)))[0].T


def _recorded(values: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    spread = values.std() or 1.0
    scores = (values - values.mean()) / spread
    if kind == "skewed":
        return spread * np.exp(0.7 * scores)
    if kind == "yes/no":
        return (scores + rng.normal(size=len(values)) > rng.normal(0, 0.7)).astype(float)
    if kind == "rating":
        return np.clip(np.round(3 + scores), 1, 5)
    if kind == "rounded":
        return np.round(3 * scores) * spread / 3
    return np.full(len(values), 7.0)
