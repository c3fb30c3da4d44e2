"""A stand-in for the Hugging Face Hub on a loopback port, and processes that reach nothing else."""

import json
import os
import re
import subprocess
import sys
import threading
from hashlib import sha1, sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from commands import Finished

import pagella

_GUARD = """
import pathlib, sys

def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    else:
        host = arguments[0] if event in ("socket.getaddrinfo", "socket.gethostbyname") else None
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        with pathlib.Path(__file__).with_name("refused").open("a") as log:
            print(event, repr(host), file=log)
        raise PermissionError(f"{host} is not loopback")

sys.addaudithook(refuse_other_hosts)
"""
_COMMANDS = """
import dataclasses, json, sys
from commands import pagella

for line in sys.stdin:
    print(json.dumps(dataclasses.asdict(pagella(*json.loads(line)))), flush=True)
"""
_API = re.compile(r"/api/(model|dataset)s/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)/?(.*))?")
_OWNERLESS = re.compile(r"/api/datasets/([^/]+)(/revision/[^/]+)?")
_FILE = re.compile(r"/(datasets/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class Loopback:
    """With `folder` on its path, a Python process is stopped before it tries any other host."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "sitecustomize.py").write_text(_GUARD)
        (folder / "refused").touch()
        # The Pagella under test need not be the installed one.
        paths = folder, Path(__file__).parent, Path(pagella.__file__).parents[1]
        self.environment = {"PYTHONPATH": os.pathsep.join(map(str, paths))}

    @property
    def refused(self):
        return (self.folder / "refused").read_text()


class Machine:
    """A process that runs one command after another: the Hub's address is read on import."""

    def __init__(self, home, hub, loopback, **variables):
        home.mkdir(exist_ok=True)
        environment = {
            name: value
            for name, value in os.environ.items()
            if not re.match(r"HF_|HUGGING|TRANSFORMERS_|\w*_PROXY", name.upper())
        }
        environment |= {"HF_ENDPOINT": hub.address, "HF_HOME": "hf", "PAGELLA_CACHE": "cache"}
        self.home = home
        self._process = subprocess.Popen(
            [sys.executable, "-c", _COMMANDS],
            cwd=home,
            env=environment | loopback.environment | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def pagella(self, *arguments):
        print(json.dumps(list(map(str, arguments))), file=self._process.stdin, flush=True)
        return Finished(**json.loads(self._process.stdout.readline()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


class Hub:
    def __init__(self):
        self.repositories = {}  # (kind, name): {branch or commit: (commit, files)}
        self.owners = {}  # of the data sets that were once known without one
        self.gated = set()  # names
        self.private = set()  # names, to which the client has access
        self.cut_short = set()  # file names
        self.downloads = []  # (repository, file name)
        self.port = 0
        self.start()

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.hub, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def publish(self, repo_type, name, files, branch="main"):
        """Returns the new commit."""
        files = {path: f.encode() if isinstance(f, str) else f for path, f in files.items()}
        commit = sha1(repr((name, files)).encode()).hexdigest()
        revisions = self.repositories.setdefault((repo_type, name), {})
        revisions[branch] = revisions[commit] = commit, files
        return commit


class _Refusal(Exception):
    pass


class _Handler(BaseHTTPRequestHandler):
    """The statuses and X-Error-Code values are those that huggingface_hub's client tells apart."""

    def do_GET(self):
        url = urlsplit(self.path)
        try:
            if match := _OWNERLESS.fullmatch(url.path):
                if (owner := self.server.hub.owners.get(match[1])) is None:
                    raise _Refusal(401, "RepoNotFound")
                moved = self.path.replace("/datasets/", f"/datasets/{owner}/", 1)
                self._send(307, b"", {"Location": moved})
            elif match := _API.fullmatch(url.path):
                recursive = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
                self._send(200, json.dumps(self._metadata(*match.groups(), recursive)).encode())
            elif match := _FILE.fullmatch(url.path):
                self._file("dataset" if match[1] else "model", *map(unquote, match.groups()[1:]))
            else:
                self._send(404, b"")
        except _Refusal as refusal:
            status, code = refusal.args
            self._send(status, b"", {"X-Error-Code": code})

    do_HEAD = do_GET

    def _revision(self, repo_type, name, revision):
        if (revisions := self.server.hub.repositories.get((repo_type, name))) is None:
            raise _Refusal(401, "RepoNotFound")
        if revision not in revisions:
            raise _Refusal(404, "RevisionNotFound")
        return revisions[revision]

    def _metadata(self, repo_type, name, view, revision, folder, recursive):
        commit, files = self._revision(repo_type, name, unquote(revision or "main"))
        if view != "tree":
            siblings = [{"rfilename": path, "size": len(data)} for path, data in files.items()]
            for file in siblings:
                if file["rfilename"].endswith(".gguf"):
                    checksum = sha256(files[file["rfilename"]]).hexdigest()
                    file["lfs"] = {"sha256": checksum, "size": file["size"], "pointerSize": 130}
            return {
                "id": name,
                "sha": commit,
                "private": name in self.server.hub.private,
                "siblings": siblings,
            }
        folder = Path(unquote(folder))
        entries = {str(p): "directory" for path in files for p in Path(path).parents[:-1]}
        listing = [
            {"type": type_, "path": path, "size": len(files.get(path, b"")), "oid": commit}
            for path, type_ in (entries | dict.fromkeys(files, "file")).items()
            if folder in list(Path(path).parents)[: None if recursive else 1]
        ]
        if not listing:
            raise _Refusal(404, "EntryNotFound")
        return listing

    def _file(self, repo_type, name, revision, path):
        hub = self.server.hub
        commit, files = self._revision(repo_type, name, revision)
        if name in hub.gated and path != "README.md":
            raise _Refusal(401, "GatedRepo")
        if path not in files:
            raise _Refusal(404, "EntryNotFound")
        if self.command == "GET":
            hub.downloads.append((name, path))
        headers = {"X-Repo-Commit": commit, "ETag": f'"{sha1(files[path]).hexdigest()}"'}
        self._send(200, files[path], headers, whole=path not in hub.cut_short)

    def _send(self, status, body, headers=(), whole=True):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body if whole else body[: len(body) // 2])

    def log_message(self, *_):
        pass
