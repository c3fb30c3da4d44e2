import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pagella.core.errors import PagellaError
from pagella.data import downloads

CONTENT = b"text,label\n" + b"Che bella giornata,1\n" * 1000


@pytest.fixture
def replies(monkeypatch):
    """The bodies to send in turn, each announced with the whole file's length."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(bodies.pop(0))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(downloads, "GITHUB_FILES", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield bodies
        server.shutdown()


@pytest.mark.parametrize(
    ("body", "checksum", "message"),
    [
        (CONTENT[:500], hashlib.sha256(CONTENT).hexdigest(), "could not be downloaded"),
        (CONTENT[:500], None, "could not be downloaded"),
        (CONTENT.upper(), hashlib.sha256(CONTENT).hexdigest(), "wrong checksum"),
    ],
    ids=["cut short", "cut short with no checksum", "altered"],
)
def test_a_spoilt_download_is_never_kept(replies, body, checksum, message):
    origin = downloads.Download("owner/name", "abc", {"test.csv": checksum})
    replies += [body, CONTENT]
    with pytest.raises(PagellaError, match=f"{message}.*try again"):
        downloads.download(origin)
    assert downloads.download(origin).files[0].read_bytes() == CONTENT
