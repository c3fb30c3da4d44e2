"""Serve the review page on loopback, to whoever has the link that the terminal shows."""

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


class _QuietHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: object) -> None:
        """Log nothing, since a line for each key press would push the link off the screen."""


def serve(sheets: Sequence[Sheet], grader: str, port: int) -> None:
    """Serve the page until Ctrl-C."""
    server, link = listen(sheets, grader, port)
    with server, TemporaryDirectory() as private, suppress(KeyboardInterrupt):
        print(f"Grading as {grader}. Open this link, and press Ctrl-C here when done:", flush=True)
        print(link, flush=True)
        display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        # Without a desktop, `webbrowser` would start a text browser in this very terminal.
        if sys.stdout.isatty() and (display or sys.platform in ("darwin", "win32")):
            Thread(target=open_browser, args=[link, Path(private)], daemon=True).start()
        server.serve_forever()


def listen(sheets: Sequence[Sheet], grader: str, port: int) -> tuple[BaseWSGIServer, str]:
    """Return a server and its link. The token is the fragment, which no log or Referer has."""
    token = secrets.token_urlsafe(32)
    app = create_app(sheets, grader, token)
    try:
        listener = socket.create_server((_HOST, port))  # Werkzeug would exit on a busy port
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} cannot be used ({reason}): change --port.") from None
    with listener:
        server = make_server(
            _HOST, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
        return server, f"http://{_HOST}:{listener.getsockname()[1]}/#{token}"


def open_browser(link: str, private: Path) -> None:
    """Open the link through a private file, since every user can read a process's arguments."""
    redirect = private / "review.html"
    redirect.write_text(f'<meta http-equiv="refresh" content="0; url={link}">', encoding="utf-8")
    webbrowser.open(redirect.as_uri())
