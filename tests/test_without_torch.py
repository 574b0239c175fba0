"""All that needs no network works without torch, and the rest names the extra.

`make test-plain` runs this file where torch is not installed. Elsewhere, each process here is kept from importing it.
"""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parent / "estimators"
PRELUDE = """
import sys

class NoTorch:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")

sys.meta_path.insert(0, NoTorch())

import numpy as np
from uncrumple import *

X = datasets.circle(300, n_features=5, noise=0.02).points
"""


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", PRELUDE + code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_command_maps_judges_and_grows(tmp_path):
    run(
        """
from importlib.metadata import entry_points

(script,) = entry_points(group="console_scripts", name="uncrumple")
np.save("old.npy", X[:250])
np.save("new.npy", X[250:])
for words in (
    "embed old.npy -o map.csv --groups --angles --plot map.png --report map.html --model m.safetensors",
    "update m.safetensors new.npy -o grown.csv",
    "denoise old.npy -o clean.npy",
):
    script.load()(words.split(), standalone_mode=False)
""",
        tmp_path,
    )
    assert {"map.png", "map.html", "map-groups.csv", "grown.csv", "clean.npy"} < {f.name for f in tmp_path.iterdir()}


def test_saved_networks_give_their_results(tmp_path):
    run(
        f"""
from safetensors.numpy import load_file

for kind in (Uncrumple, MRTG):
    model = kind.load({str(FIXTURES)!r} + f"/version_1/{{kind.__name__}}.safetensors")
    recorded = load_file({str(FIXTURES)!r} + "/version_1/results.safetensors")
    for method, given in [("transform", recorded["X"]), ("inverse_transform", recorded["X"][:, :2])]:
        np.testing.assert_allclose(getattr(model, method)(given), recorded[f"{{kind.__name__}}.{{method}}"], atol=1e-7)
""",
        tmp_path,
    )


def test_what_needs_torch_names_the_extra(tmp_path):
    printed = run(
        """
model = Uncrumple().fit(X)
for job in (
    lambda: Uncrumple(refine=False).fit(X),
    lambda: Uncrumple(device="cuda").fit(X),
    lambda: MRTG().fit(X),
    lambda: model.encoder_,
    lambda: model.decoder_,
    lambda: nn.SignatureLoss,
    lambda: to_onnx(model, "map.onnx"),
):
    try:
        job()
    except ImportError as error:
        print(str(error).rpartition("pip install ")[2])
""",
        tmp_path,
    )
    assert printed.split() == ['".[torch]"'] * 6 + ['".[onnx]"']
