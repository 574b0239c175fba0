"""A scan's features are x, y and z, and a rewritten scan keeps everything else."""

import struct

import laspy
import lzf
import numpy as np
import pypcd4
import pytest
import trimesh

from uncrumple._limits import MAX_ROWS

MESH = trimesh.creation.icosphere(1)
MOVED = MESH.vertices * 0.5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ply", {"encoding": "ascii", "vertex_normal": True}),
        ("a.ply", {"encoding": "binary", "vertex_normal": True}),
        ("a.obj", {"include_normals": True}),
    ],
)
def test_meshes(load, tmp_path, name, options):
    mesh = MESH.copy()
    mesh.visual.vertex_colors = np.random.default_rng(0).integers(0, 255, (len(MOVED), 3), np.uint8)
    mesh.export(tmp_path / name, **options)
    dataset = load(name, labels=("z",))
    np.testing.assert_allclose(dataset.points, mesh.vertices, atol=1e-7)
    assert dataset.has_normals
    dataset.rewrite(tmp_path / f"out-{name}", MOVED)
    again = trimesh.load(tmp_path / f"out-{name}", process=False, maintain_order=True)
    np.testing.assert_allclose(again.vertices, MOVED, atol=1e-7)
    np.testing.assert_array_equal(again.faces, mesh.faces)
    np.testing.assert_array_equal(again.visual.vertex_colors, mesh.visual.vertex_colors)


def test_ply_keeps_unknown_elements_and_byte_order(load, tmp_path):
    header = (
        b"ply\nformat binary_big_endian 1.0\nobj_info rig 7\nelement camera 1\nproperty short focus\n"
        b"element vertex 2\nproperty uchar flag\nproperty double z\nproperty double y\nproperty double x\n"
        b"element range_grid 1\nproperty list uchar int vertex_indices\nend_header\n\x00\x09"
    )

    def content(*rows):
        return header + np.array(list(rows), "u1,>f8,>f8,>f8").tobytes() + b"\x01\x00\x00\x00\x01"

    dataset = load("a.ply", content((7, 3, 2, 1), (8, 6, 5, 4)))
    assert dataset.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    dataset.rewrite(tmp_path / "out.ply", -dataset.points)
    assert (tmp_path / "out.ply").read_bytes() == content((7, -3, -2, -1), (8, -6, -5, -4))


@pytest.mark.parametrize(("count", "message"), [(3, "cut short"), (MAX_ROWS + 1, "the limit is"), (0, "no vertices")])
def test_ply_headers_that_promise_too_much(load, count, message):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    with pytest.raises(ValueError, match=message):
        load("a.ply", f"ply\nformat ascii 1.0\nelement vertex {count}\n{properties}end_header\n1 2 3\n")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd(load, tmp_path, encoding):
    colours = pypcd4.PointCloud.encode_rgb(np.full((len(MOVED), 3), 40))
    cloud = pypcd4.PointCloud.from_xyzrgb_points(np.column_stack([MESH.vertices, colours]))
    cloud.save(tmp_path / "a.pcd", encoding=pypcd4.Encoding(encoding))
    if encoding == "ascii":  # As PCL prints packed colours.
        lines = (tmp_path / "a.pcd").read_text().splitlines()
        lines[10:] = [f"{line.rpartition(' ')[0]} {colours[0]!s}" for line in lines[10:]]
        (tmp_path / "a.pcd").write_text("\n".join(lines))
    dataset = load("a.pcd")
    np.testing.assert_allclose(dataset.points, MESH.vertices, atol=1e-7)
    dataset.rewrite(tmp_path / "out.pcd", MOVED)
    again = pypcd4.PointCloud.from_path(tmp_path / "out.pcd")
    np.testing.assert_allclose(again.numpy(("x", "y", "z")), MOVED, atol=1e-7)
    np.testing.assert_array_equal(again.pc_data["rgb"], colours)
    assert again.metadata.data == encoding


def test_las_is_read_and_written_in_survey_units(load, tmp_path):
    survey = laspy.create(point_format=3)
    survey.header.offsets, survey.header.scales = [5e5, 5.4e6, 0], [0.001] * 3
    survey.x, survey.y, survey.z = (MESH.vertices + survey.header.offsets).T
    survey.intensity = np.arange(len(MOVED))
    survey.write(tmp_path / "a.las")
    dataset = load("a.las")
    np.testing.assert_allclose(dataset.points, MESH.vertices + survey.header.offsets, atol=1e-3, rtol=0)
    dataset.rewrite(tmp_path / "out.las", MOVED + survey.header.offsets)
    again = laspy.read(tmp_path / "out.las")
    np.testing.assert_allclose(again.xyz, MOVED + survey.header.offsets, atol=1e-3, rtol=0)
    np.testing.assert_array_equal(again.intensity, survey.intensity)


def test_xyz_with_normals(load, tmp_path):
    np.savetxt(tmp_path / "a.xyz", np.hstack([MOVED, MESH.vertex_normals]), fmt="%.6f")
    dataset = load("a.xyz")
    np.testing.assert_allclose(dataset.points, MOVED, atol=1e-6)
    assert dataset.has_normals
    dataset.rewrite(tmp_path / "out.xyz", 2 * MOVED)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.xyz"), np.hstack([2 * MOVED, MESH.vertex_normals]), atol=1e-6)


POINTS = MOVED.astype("<f4")
HISTOGRAMS = np.arange(2 * len(POINTS), dtype="<u2").reshape(-1, 2)


def pcd(encoding, fields="x y z", size="4 4 4", kind="F F F", count="1 1 1"):
    lines = ["# .PCD", "VERSION .5", f"FIELDS {fields}", f"SIZE {size}", f"TYPE {kind}", f"COUNT {count}"]
    return "\n".join([*lines, f"WIDTH {len(POINTS)}", "HEIGHT 1", f"DATA {encoding}", ""]).encode()


def compressed(points):
    content = HISTOGRAMS.tobytes() + points.T.tobytes()
    packed = lzf.compress(content, 2 * len(content))
    header = pcd("binary_compressed", "h x y z", "2 4 4 4", "U F F F", "2 1 1 1")
    return header + struct.pack("<II", len(packed), len(content)) + packed


def as_text(points):
    rows = "".join(" ".join(row) + "\n" for row in points.astype(str))
    return pcd("ascii").replace(b" ", b"\t") + rows.encode()


PCD_FORMS = {
    "a field of several numbers": compressed,
    "tabs": as_text,
    "an empty field": lambda points: pcd("binary", "x y z _", "4 4 4 1", "F F F U", "1 1 1 0") + points.tobytes(),
    "padding": lambda points: (
        pcd("binary", "x y z _", "4 4 4 1", "F F F U", "1 1 1 4") + np.pad(points, [(0, 0), (0, 1)]).tobytes()
    ),
}


@pytest.mark.parametrize("form", PCD_FORMS)
def test_pcd_as_other_programs_write_it(load, tmp_path, form):
    dataset = load("a.pcd", PCD_FORMS[form](POINTS))
    np.testing.assert_array_equal(dataset.points, POINTS)
    assert dataset.carried.empty or dataset.carried.to_numpy().tolist() == HISTOGRAMS.tolist()
    dataset.rewrite(tmp_path / "out.pcd", 2 * POINTS)
    assert (tmp_path / "out.pcd").read_bytes() == PCD_FORMS[form](2 * POINTS)
    with pytest.raises(ValueError, match="its header declares"):
        load("a.pcd", PCD_FORMS[form](POINTS)[:-40])


def test_copc_is_written_back_as_plain_laz(load, tmp_path):
    survey = laspy.create(point_format=6)
    survey.x, survey.y, survey.z = MESH.vertices.T
    survey.vlrs.append(laspy.VLR("copc", 1, record_data=bytes(160)))
    survey.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("copc", 1000, record_data=bytes(32))])
    survey.write(tmp_path / "a.copc.laz")
    load("a.copc.laz").rewrite(tmp_path / "out.laz", MOVED)
    np.testing.assert_allclose(laspy.read(tmp_path / "out.laz").xyz, MOVED, atol=0.01)
