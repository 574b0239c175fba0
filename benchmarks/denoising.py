"""The denoiser beside moving least squares, its harm to data with no manifold, and its speed on a million points.

python -m benchmarks.denoising quality [--real FOLDER]
python -m benchmarks.denoising alarms
python -m benchmarks.denoising ordinary
python -m benchmarks.denoising scale
"""

import json
import resource
import time
from pathlib import Path

import click
import numpy as np
from scipy.spatial import KDTree

from benchmarks.ordinary import ordinary_table
from benchmarks.tables import print_tables
from uncrumple import ManifoldDenoiser

MLS_SIZES = (12, 24, 48, 96, 192)


def moving_least_squares(points, k):
    """Each 3-D point on the quadratic that fits its k nearest, with Gaussian weights (Levin's projection, one step)."""
    distances, found = KDTree(points).query(points, k)
    weights = np.exp(-2 * (distances / distances[:, -1:]) ** 2)
    offsets = points[found] - points[:, None]
    centred = offsets - np.einsum("nk,nkw->nw", weights, offsets)[:, None] / weights.sum(1)[:, None, None]
    axes = np.linalg.eigh((centred * weights[..., None]).swapaxes(1, 2) @ centred)[1]
    height, u, v = np.moveaxis(offsets @ axes / distances[:, -1:, None], 2, 0)
    design = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=2)
    weighted = (design * weights[..., None]).swapaxes(1, 2)
    fitted = np.linalg.solve(weighted @ design + 1e-9 * np.eye(6), weighted @ height[..., None])
    return points + fitted[:, 0] * distances[:, -1:] * axes[:, :, 0]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def on_sphere(rng, n):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def off_sphere(points):
    return rms(np.linalg.norm(points, axis=1) - 1)


def chamfer_to(clean):
    tree = KDTree(clean)
    return lambda points: np.hypot(rms(tree.query(points)[0]), rms(KDTree(points).query(clean)[0]))


def spheres(rng):
    clean = on_sphere(rng, 6000)
    yield "Sphere, Gaussian noise", clean + rng.normal(0, 0.04, clean.shape), off_sphere
    yield "Sphere, heavy tails (Student's t, 3)", clean + 0.02 * rng.standard_t(3, clean.shape), off_sphere
    yield "Sphere, uniform noise", clean + rng.uniform(-0.06, 0.06, clean.shape), off_sphere
    yield "Sphere, 6 times the noise in depth", clean + rng.normal(0, [0.01, 0.01, 0.06], clean.shape), off_sphere
    level = 0.02 * 3 ** clean[:, :1]
    yield "Sphere, noise 9 times larger on one side", clean + level * rng.normal(size=clean.shape), off_sphere


def room_sweep(rng, step, turn_step):
    """A spinning lidar's 24 beams in a box, `turn_step` degrees apart, with ranges rounded to `step`."""
    up, turn = np.meshgrid(np.radians(np.linspace(-20, 20, 24)), np.radians(np.arange(turn_step / 2, 360, turn_step)))
    beams = np.stack([np.cos(up) * np.cos(turn), np.cos(up) * np.sin(turn), np.sin(up)], -1).reshape(-1, 3)
    walls = np.array([[-4, -6, -1.5], [7, 3, 2]])
    ranges = (np.where(beams > 0, walls[1], walls[0]) / beams).min(1) + rng.normal(0, 0.015, len(beams))
    return beams * (step * np.round(ranges / step))[:, None], lambda p: rms(abs(p[:, None] - walls).min((1, 2)))


def scenes(rng):
    yield "Lidar sweep of a room", *room_sweep(rng, 1e-6, 0.5)
    yield "Lidar, denser lines and ranges in 2 cm steps", *room_sweep(rng, 0.02, 0.2)
    for gap in (12, 5, 3):
        faces = rng.choice([-0.001, 0.001], 6000) * gap
        plate = np.c_[rng.random((6000, 2)), faces + rng.normal(0, 0.002, 6000)]
        yield f"Two faces, {gap} deviations apart", plate, lambda p, faces=faces: rms(p[:, 2] - faces)

    xy = 80 * rng.random((6000, 2))
    is_ground = rng.random(6000) > 0.3
    ground = np.c_[xy, 2 * np.cos(xy[:, 1] / 12) + rng.normal(0, 0.04, 6000) + ~is_ground * rng.gamma(2, 1.5, 6000)]
    yield "Ground under 30% plants", ground, lambda p: rms((p[:, 2] - 2 * np.cos(p[:, 1] / 12))[is_ground])

    turn = rng.uniform(0, 2 * np.pi, 3000)
    pipes = np.c_[0.012 * np.cos(turn) + 0.3 * rng.integers(4, size=3000), 0.012 * np.sin(turn), rng.random(3000)]
    yield "Pipes of radius 3 deviations", pipes + rng.normal(0, 0.004, pipes.shape), chamfer_to(pipes)
    wall = np.c_[rng.random((5000, 2)), np.zeros(5000)]
    wired = np.vstack([wall, np.c_[rng.random(400), np.full(400, 0.5), np.full(400, 0.03)]])
    yield "A wire 10 deviations from a wall", wired + rng.normal(0, 0.003, wired.shape), chamfer_to(wired)


def real_shapes(folder):
    import h5py

    yield "Mammoth", [np.array(json.loads((folder / "paper/mammoth_3d.json").read_text()))]
    with h5py.File(folder / "paper/partnet_data.h5") as file:
        yield "PartNet", file["points"][:].astype(float)


def errors_left(points, error):
    """Ours, then that of moving least squares at each size."""
    results = [ManifoldDenoiser(random_state=0).fit_transform(points)]
    results += [moving_least_squares(points, k) for k in MLS_SIZES]
    return np.array([error(result) for result in results]) / error(points)


def quality_row(name, left):
    best = left[1:].argmin()
    return {
        "data": name,
        "Uncrumple": f"{left[0]:.2f}",
        "MLS, 24 neighbours": f"{left[1 + MLS_SIZES.index(24)]:.2f}",
        "MLS, best size": f"{left[1 + best]:.2f} ({MLS_SIZES[best]})",
    }


def quality_rows(real):
    rng = np.random.default_rng(0)
    for cases in (spheres, scenes):
        for name, points, error in cases(rng):
            yield quality_row(name, errors_left(points, error))
    for name, shapes in real_shapes(real) if real else ():
        shapes = [(shape - shape.min()) / np.ptp(shape) for shape in shapes]
        for noise in (0.003, 0.01):
            left = np.array([errors_left(s + rng.normal(0, noise, s.shape), chamfer_to(s)) for s in shapes])
            yield quality_row(f"{name}, noise {noise}", left.mean(0))
            if len(shapes) > 1:
                yield quality_row(f"{name}, noise {noise}, worst object", left.max(0))


def clusters(rng, n, width):
    return rng.uniform(-8, 8, (5, width))[rng.integers(5, size=n)] + rng.normal(size=(n, width))


NULLS = {
    "Round Gaussian": lambda rng, n, width: rng.normal(size=(n, width)),
    "Correlated Gaussian": lambda rng, n, width: rng.normal(size=(n, width)) * np.geomspace(1, 3, width),
    "Gaussian, spreads from 1 to 20": lambda rng, n, width: rng.normal(size=(n, width)) * np.geomspace(1, 20, width),
    "Uniform box": lambda rng, n, width: rng.random((n, width)),
    "Log-normal": lambda rng, n, width: rng.lognormal(0, 0.7, (n, width)),
    "Five clusters": clusters,
}


def alarm_rows():
    """Clouds with no manifold, of 40 to 2,000 rows and 2 to 8 columns."""
    rng = np.random.default_rng(0)
    for name, draw in NULLS.items():
        clouds = [draw(rng, n, width) for n in (40, 100, 400, 2000) for width in (2, 3, 5, 8) for _ in range(3)]
        moved = np.array(
            [rms(ManifoldDenoiser(random_state=0).fit_transform(X) - X) / rms(X - X.mean(0)) for X in clouds]
        )
        yield {
            "data": name,
            "clouds moved": f"{(moved > 0).sum()} of {len(clouds)}",
            "most moved / spread": f"{moved.max():.2f}",
        }


def ordinary_rows(count=400):
    """Harm is the growth of a group's RMS error over the table's RMS radius. The outliers count as a group."""
    moved = changed = 0
    harms = []
    for seed in range(count):
        table = ordinary_table(seed, max_rows=3000, max_columns=100)
        result = ManifoldDenoiser(random_state=0).fit_transform(table.points)
        moved += (result != table.points).any()
        changed += (result != table.points)[:, ~np.isin(table.kinds, ["plain", "skewed"])].any()
        groups = [table.groups == group for group in np.unique(table.groups)]
        growth = max(rms((result - table.clean)[rows]) - rms((table.points - table.clean)[rows]) for rows in groups)
        harms.append(growth / rms(table.points - table.points.mean(0)))
    yield {
        "tables": str(count),
        "moved": str(moved),
        "a discrete column changed": str(changed),
        "a group harmed by over 0.01": str((np.array(harms) > 0.01).sum()),
        "worst harm": f"{max(harms):.2f}",
    }


def scale_rows():
    """CPU time on one thread."""
    rng = np.random.default_rng(0)
    ManifoldDenoiser(n_jobs=1).fit_transform(on_sphere(rng, 1000) + rng.normal(0, 0.02, (1000, 3)))
    for noise in (0.0005, 0.005):
        xy = 3 * rng.random((1_000_000, 2))

        def height(points):
            return 0.05 * np.sin(25 * points[:, 0]) * np.cos(15 * points[:, 1])

        points = np.c_[xy, height(xy)] + rng.normal(0, noise, (len(xy), 3))
        start = time.process_time()
        result = ManifoldDenoiser(n_jobs=1, random_state=0).fit_transform(points)
        ours = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        start = time.process_time()
        tree = KDTree(points)
        for part in np.array_split(points, 20):
            tree.query(part, 32)
        yield {
            "noise / spacing": f"{noise / 0.003:.1f}",
            "time / KDTree's": f"{ours / (time.process_time() - start):.2f}",
            "peak memory": f"{peak:.2f} GB",
            "error left": f"{rms(result[:, 2] - height(result)) / rms(points[:, 2] - height(points)):.2f}",
        }


@click.command(help=__doc__)
@click.argument("part", type=click.Choice(["quality", "alarms", "ordinary", "scale"]))
@click.option("--real", type=click.Path(exists=True, path_type=Path), help="Holds paper/, the paper's data.")
def main(part, real):
    parts = {"quality": quality_rows(real), "alarms": alarm_rows(), "ordinary": ordinary_rows(), "scale": scale_rows()}
    print_tables(parts[part])


if __name__ == "__main__":
    main()
