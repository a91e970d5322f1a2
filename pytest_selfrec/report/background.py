"""Building a long sweep's report in a second process, which gets ready while the sweep runs.

Importing pandas, matplotlib and scipy takes seconds. In a thread, that time would be taken from
the requests and the tests, which need the same GIL.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from pytest_selfrec.report import forks
from pytest_selfrec.report.build import Built, build_report, preload
from pytest_selfrec.report.templates import template


class BackgroundBuilder:
    """The process ends when its input does, so it never outlives the run.

    With ``forks`` it uses a second core, and more memory. Ctrl-C is left to the run.
    """

    def __init__(self, *, forks: bool) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *["forks"] * forks],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )

    def build(self, folder: Path) -> Built:
        """If the other process fails, build here: that raises the error in its proper form."""
        with suppress(OSError, ValueError):
            output, _ = self._process.communicate(json.dumps(str(folder.absolute())).encode())
            return Built(*json.loads(output))
        return build_report(folder)

    def close(self) -> None:
        with suppress(OSError), self._process:
            if os.name != "posix":
                self._process.kill()
            elif self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)


def build_apart(folder: Path) -> Built:
    """Build a report in a new process, whose memory is given back at once."""
    with closing(BackgroundBuilder(forks=False)) as builder:
        return builder.build(folder)


def _get_ready() -> None:
    """Do all that needs no verdict: import, compile the page's template, and load the fonts."""
    from pytest_selfrec.report import plots

    preload("scipy.stats")
    template("page.html")
    plots.rehearse()


def _serve() -> None:
    gc.disable()
    if "forks" in sys.argv:
        forks.allow()
    _get_ready()
    gc.freeze()
    gc.enable()
    print(json.dumps(build_report(Path(json.load(sys.stdin)))), flush=True)
    os._exit(0)  # Tearing the libraries down would keep the run waiting.


if __name__ == "__main__":
    _serve()
