import pytest

from uncrumple import _limits as limits
from uncrumple._io.dataset import Request
from uncrumple._io.reading import read
from uncrumple._io.tables import text


@pytest.fixture
def load(tmp_path):
    """Read a file of the temporary folder, after writing `content` to it if that is given."""

    def load(name, content=None, **request):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, Request(**request))

    return load


@pytest.fixture
def streaming(monkeypatch):
    """Make small files behave as large ones do."""
    monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
    monkeypatch.setattr(limits, "CHUNK_BYTES", 200)


@pytest.fixture(params=["loaded", "streamed"])
def either_way(request):
    if request.param == "streamed":
        request.getfixturevalue("streaming")


@pytest.fixture(params=["pyarrow", "pandas"])
def parser(request, monkeypatch):
    """pyarrow is optional, and text must read the same without it."""
    if request.param == "pandas":
        monkeypatch.setattr(text, "find_spec", lambda name: None)
