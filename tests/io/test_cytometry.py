"""FCS files built byte by byte from the standard, and the same events saved as text."""

import numpy as np
import pandas as pd
import pytest

LIGHT = np.random.default_rng(0).uniform(1, 1000, (30, 2)).astype("f4")
SPILLED = LIGHT @ np.array([[1, 0.3], [0.05, 1]], "f4")


def fcs(channels, version="3.1", order="<", **keywords):
    """`channels` maps names to arrays. A keyword that is None is left out."""
    events = np.rec.fromarrays([values.astype(values.dtype.newbyteorder(order)) for values in channels.values()])
    known = {"PAR": len(channels), "TOT": len(events), "DATATYPE": "F", "MODE": "L", "NEXTDATA": 0}
    known["BYTEORD"] = "1,2,3,4" if order == "<" else "4,3,2,1"
    for n, (name, values) in enumerate(channels.items(), start=1):
        known |= {f"P{n}N": name.replace("/", "//"), f"P{n}B": 8 * values.itemsize, f"P{n}R": 1024, f"P{n}E": "0,0"}
    text = "/" + "".join(f"${key}/{value}/" for key, value in (known | keywords).items() if value is not None)
    offsets = (58, 57 + len(text), 58 + len(text), 57 + len(text) + events.nbytes, 0, 0)
    return (f"FCS{version}    " + "".join(f"{offset:8}" for offset in offsets) + text).encode() + events.tobytes()


def dyes(values):
    return {"FITC-A": values[:, 0], "PE-A": values[:, 1]}


def test_floats_are_never_logarithms(load):
    np.testing.assert_array_equal(load("a.fcs", fcs(dyes(LIGHT), P1E="4,1", P1S="")).points, LIGHT)


def test_version_2_with_logarithms_gain_flag_bits_and_no_total(load):
    steps = LIGHT.astype("u2")
    content = fcs(dyes(steps + 2**15), "2.0", ">", DATATYPE="I", TOT=None, P1E="4,0", P2G=2)
    np.testing.assert_allclose(load("a.fcs", content).points, np.c_[10 ** (steps[:, 0] / 256), steps[:, 1] / 2])


def test_version_32_gives_each_channel_its_type(load):
    channels = {"Time": np.arange(30, dtype="u4") * 7, "B 530/30-A": LIGHT[:, 0].astype("f8"), "PE-A": LIGHT[:, 1]}
    dataset = load("a.fcs", fcs(channels, "3.2", MODE=None, P1DATATYPE="I", P2DATATYPE="D", TIMESTEP=0.5))
    np.testing.assert_array_equal(dataset.points, LIGHT)
    assert (dataset.names[0], dataset.carried["Time"][2]) == ("B 530/30-A", 7)


@pytest.mark.parametrize(
    "keywords",
    [
        {"COMP": "2,1,0.3,0.05,1"},
        {"COMP": "3,0,0,0,0,0,-5,0,-30,0"},
        {"DFC2TO3": 30, "DFC3TO2": 5},
        {"DFC1TO1": 0, "DFC1TO2": 0.3, "DFC2TO1": 0.05},
    ],
)
def test_older_matrices_may_have_been_applied(load, keywords):
    with pytest.raises(ValueError, match="--no-compensate or --compensate"):
        load("a.fcs", fcs({"FSC-A": LIGHT[::-1, 0], **dyes(SPILLED)}, "3.0", **keywords))
    np.testing.assert_allclose(load("a.fcs", compensate=True).points, LIGHT, atol=1e-3)
    np.testing.assert_array_equal(load("a.fcs", compensate=False).points, SPILLED)


def test_a_matrix_that_names_its_channels_or_changes_nothing_needs_no_flag(load):
    for values, keywords in [(SPILLED, {"COMP": "2,FITC-A,PE-A,1,0.3,0.05,1"}), (LIGHT, {"DFC1TO2": 0})]:
        np.testing.assert_allclose(load("a.fcs", fcs(dyes(values), **keywords)).points, LIGHT, atol=1e-3)


OTHERS = ["FSC-A", "Violet SSC-A", "SSC-B-H", "FS Lin", "FITC-W", "FITC-H", "Time", "Event #", "Event_length"]
CHANNELS = {
    **dict.fromkeys(OTHERS, LIGHT[::-1, 0]),
    **dyes(SPILLED),
    **{f"FJComp-{name}": values for name, values in dyes(LIGHT).items()},
}


def test_only_compensated_markers_are_features(load):
    content = fcs(CHANNELS, SPILL="2,FITC-A,PE-A,1,0.3,0.05,1", P10S="CD4", P12S="CD4")
    assert load("a.fcs", content).names == ["CD4", "FJComp-PE-A"]
    table = pd.DataFrame(CHANNELS).astype(float).rename(columns=lambda name: name.replace("PE-A", "PE-A :: CD8"))
    for dataset in (load("a.fcs"), load("a.csv", table.to_csv(index=False))):
        np.testing.assert_array_equal(dataset.points, LIGHT)
        assert dataset.is_cytometry


def test_markers_that_begin_like_the_instruments_channels_are_features(load):
    markers = ["T-bet", "Tim-3", "SSEA-4", "HLA-DR"]
    assert load("a.fcs", fcs(dict.fromkeys(["FSC-A", *markers], LIGHT[:, 0]))).names == markers


def test_a_width_is_a_measurement_outside_cytometry(load):
    assert load("a.csv", pd.DataFrame(LIGHT, columns=["width", "SSC"]).to_csv(index=False)).names == ["width", "SSC"]


METALS = {
    "Y89Di": "89Y_CD45",
    "Cd112Di": "CD112",
    "Nd142Di": "142Nd_41BB",
    "Er168Di": "Ki67",
    "Pd104Di": "104Pd_BC2",
    "Ce140Di": "140Ce_EQ_Beads",
    "Ir191Di": "191Ir_DNA1",
    "Pt195Di": "195Pt_Live_Dead",
    "BCKG190Di": "190BCKG",
    "Eu151Di": "151Eu",
    "Xe131Di": None,
    "Event_length": None,
    "bc_separation_dist": None,
}


def test_a_mass_cytometer_has_markers_only_where_an_antibody_is_named(load):
    channels = dict.fromkeys(METALS, LIGHT[:, 0])
    markers = list(METALS.values())[:4]
    assert (
        load("a.fcs", fcs(channels, **{f"P{n}S": name for n, name in enumerate(METALS.values(), 1)})).names == markers
    )
    table = pd.DataFrame(channels).rename(columns=lambda name: METALS[name] or name)
    assert load("a.csv", table.to_csv(index=False)).names == markers
    assert load("a.fcs", fcs(channels)).names == [*list(METALS)[:4], "Eu151Di"]


def test_dna_is_a_measurement_in_flow_cytometry(load):
    assert load("a.fcs", fcs(dyes(LIGHT), P1S="DNA", P2S="CD4")).names == ["DNA", "CD4"]
