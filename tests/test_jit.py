"""Whatever befalls the cache of compiled kernels costs one compilation. Each new `kernel` stands for a new run."""

import errno
import os
import runpy
import sys
import tempfile
from types import ModuleType

import numba
import pytest

from uncrumple import _jit

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Call a kernel of a package in the temporary folder, check its result, and say whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "package", ModuleType("package"))
    source = tmp_path / "package.py"

    def run(factor=2):
        text = f"def scaled(value):\n    return {factor} * value\n"
        if not source.exists() or source.read_text() != text:
            source.write_text(text)
        scaled = _jit.kernel(runpy.run_path(str(source), run_name="package")["scaled"])
        assert scaled(21) == factor * 21
        return bool(scaled.stats.cache_hits)

    return run


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros inside": lambda data: data[:100] + bytes(len(data) // 4) + data[100 + len(data) // 4 :],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "*.checksum"])
def test_a_damaged_file_is_replaced(run, tmp_path, pattern, damage):
    run()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [run(), run()] == [False, True]


def test_a_new_release_compiles_again(run, monkeypatch):
    run()
    monkeypatch.setattr(_jit, "__version__", "99")
    assert [run(), run()] == [False, True]


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_full_disk_never_brings_back_an_older_kernel(run, monkeypatch, suffix):
    def replace(source, target):
        if target.endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        move(source, target)

    run(factor=2)
    move = os.replace
    with monkeypatch.context() as full:
        full.setattr(os, "replace", replace)
        assert [run(factor=30), run(factor=30)] == [False, False]
    assert [run(factor=30), run(factor=30)] == [False, True]


@pytest.fixture
def fallback(tmp_path, monkeypatch):
    """The folder for kernels when neither the package nor the home folder can hold them."""
    if sys.platform == "win32":
        pytest.skip("There is no such folder on Windows.")
    (blocked := tmp_path / "__pycache__").touch()  # A file stops even root from making a folder.
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocked))
    (temporary := tmp_path / "tmp").mkdir(0o700)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    return temporary / f"uncrumple-kernels-{os.geteuid()}"


def test_a_read_only_installation_compiles_once(run, fallback):
    assert [run(), run()] == [False, True]
    assert fallback.stat().st_mode & 0o777 == 0o700
    assert numba.config.CACHE_DIR == ""


@pytest.mark.parametrize("fault", ["open", "link", "open parent", "another's"])
def test_a_folder_that_others_could_change_is_not_used(run, fallback, monkeypatch, fault):
    if fault == "open":
        fallback.mkdir()
        fallback.chmod(0o777)
    elif fault == "link":
        fallback.symlink_to(tempfile.mkdtemp())
    elif fault == "open parent":
        fallback.parent.chmod(0o777)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert [run(), run()] == [False, False]
    assert not list(fallback.parent.rglob("*.nb?"))
