import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from hoi_data import InputError
from hoi_data.downloads import download


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a local server that holds `weights.pth`."""
    monkeypatch.setenv("HOI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "weights.pth").write_bytes(b"weights")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_a_file_is_fetched_once(served, tmp_path):
    path = download(f"{served}/weights.pth", md5=hashlib.md5(b"weights").hexdigest()[:6])
    (tmp_path / "weights.pth").unlink()
    assert download(f"{served}/weights.pth") == path == tmp_path / "cache/weights.pth"
    assert path.read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("name", "message"), [("weights.pth", "not the published"), ("other.pth", "give its path")]
)
def test_a_failure_leaves_nothing_in_the_cache(served, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        download(f"{served}/{name}", md5="000000")
    assert not list((tmp_path / "cache").iterdir())
