"""Running the command line, in this process or in one of its own."""

import gc
import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from pagella.cli import main


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def pagella(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = ["pagella", *map(str, arguments)]
    threshold = gc.get_threshold()
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as leaving:
            status = leaving.code
    gc.set_threshold(*threshold)
    return Finished(status, out.getvalue(), err.getvalue())


def start(*arguments, **options):
    """As the installed script does. Under -m, a Ctrl-C inside exec() overrides the exit status."""
    command = [sys.executable, "-c", "from pagella.cli import main; main()", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes | options)
