"""What is written on the side: drafts of outputs, and compiled kernels."""

import errno
import os
import stat

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from uncrumple._files import replacing
from uncrumple._jit import kernel


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "map.csv").write_text("earlier")
    path.chmod(mode)
    with replacing(path) as draft:
        draft.write_text("later")
        assert not draft.stat().st_mode & 0o077 & ~mode
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("later", mode)


def doubled(value):
    return 2 * value


@pytest.mark.slow
@pytest.mark.parametrize("is_full", [False, True])
def test_kernels_are_cached_unless_the_disk_is_full(tmp_path, monkeypatch, is_full):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    if is_full:
        monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", no_space)
    assert kernel(doubled)(21) == 42
    assert bool(list(tmp_path.rglob("*.nbc"))) != is_full
