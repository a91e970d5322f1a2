"""Pytest in a process of its own, for the tests that signal it or run two at once.

Importing the libraries is most of a short run. So each process is forked from one that has
imported them and nothing of ours. A test of what gets imported needs a new interpreter.
"""

import atexit
import gc
import multiprocessing
import multiprocessing.util
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

LIBRARIES = [
    *("aiohttp", "genai_prices.data", "jinja2", "openai.resources", "pydantic", "pytest", "yaml"),
    *("matplotlib.backends.backend_agg", "matplotlib.figure", "pandas", "scipy.stats"),
]
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(LIBRARIES)
# Its socket's folder is made now. A test's own temporary folder has too long a path for one.
multiprocessing.util.get_temp_dir()


class Pytest:
    """A run in a process group of its own, with the parts of ``Popen`` that tests use."""

    def __init__(self, words, folder, environment):
        ours, theirs = _forks.Pipe(duplex=False)
        self._process = _forks.Process(target=_main, args=(words, folder, environment, theirs))
        with ours, theirs:
            self._process.start()
            self.stdout = os.fdopen(os.dup(ours.fileno()))
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=120):
        """Wait for the end, and return the output and, as ``Popen`` would, no errors apart."""
        with ThreadPoolExecutor(1) as reader:
            output = reader.submit(self.stdout.read)
            try:
                output.result(timeout)
            except TimeoutError:
                os.killpg(self.pid, signal.SIGKILL)
                raise subprocess.TimeoutExpired("pytest", timeout) from None
        self._process.join()
        return output.result(), None

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stdout.close()
        self._process.join()


def _main(words, folder, environment, output):
    gc.freeze()  # Searching the libraries for garbage would copy all their pages.
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    with output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    # A shell's background job ignores SIGINT, and so would every process that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    status = pytest.main(words)
    atexit._run_exitfuncs()  # A forked process would leave without them.
    sys.exit(int(status))
