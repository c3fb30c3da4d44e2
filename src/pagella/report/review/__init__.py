"""The review page: served on loopback, to whoever has the link that the terminal shows."""

import os
import secrets
import socket
import sys
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from pagella.core.errors import InputError
from pagella.report.review.app import create_app
from pagella.report.review.sheets import Sheet

_HOST = "127.0.0.1"


class _Unlogged(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: object) -> None:
        """A line for each key press would push the link off the screen."""


def serve(sheets: Sequence[Sheet], grader: str, port: int) -> None:
    """Until Ctrl-C."""
    server, link = listen(sheets, grader, port)
    with server, TemporaryDirectory() as private, suppress(KeyboardInterrupt):
        print(f"Grading as {grader}. Open this link, and press Ctrl-C here when done:", flush=True)
        print(link, flush=True)
        if _has_desktop():
            Thread(target=open_browser, args=[link, Path(private)], daemon=True).start()
        server.serve_forever()


def listen(sheets: Sequence[Sheet], grader: str, port: int) -> tuple[BaseWSGIServer, str]:
    """The token is the link's fragment, which is in no request line, log or Referer."""
    token = secrets.token_urlsafe(32)
    app = create_app(sheets, grader, token)
    try:
        listener = socket.create_server((_HOST, port))  # Werkzeug would exit on a busy port
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}): change --port."
        ) from None
    with listener:
        server = make_server(
            _HOST, port, app, threaded=True, request_handler=_Unlogged, fd=listener.fileno()
        )
        return server, f"http://{_HOST}:{listener.getsockname()[1]}/#{token}"


def open_browser(link: str, private: Path) -> None:
    """Through a file in a private folder, since every user can read a process's arguments."""
    signpost = private / "review.html"
    signpost.write_text(f'<meta http-equiv="refresh" content="0; url={link}">', encoding="utf-8")
    webbrowser.open(signpost.as_uri())


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this very terminal."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.stdout.isatty() and bool(display or sys.platform in ("darwin", "win32"))
