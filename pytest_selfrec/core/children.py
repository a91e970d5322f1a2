"""A child process that runs one of our modules: the engine of a long sweep, or local models.

Each message, in either direction, is one pickle. A child never outlives its parent, however that
ends: it leaves when its input does.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

from pytest_selfrec.core.redaction import variables

_LAST_BYTES = 2000
_SECONDS_BETWEEN_LOOKS = 0.5


class Exit(NamedTuple):
    """How a child ended."""

    status: int
    """As ``Popen.returncode``: below 0 for a signal."""
    last_words: str
    """The last line that it printed."""


class Child:
    """The parent's end. Two threads serve the pipes, so that no event loop ever blocks on them.

    The reading thread calls ``on_message`` for each message, and then ``on_exit`` once.
    """

    def __init__(
        self,
        module: str,
        on_message: Callable[[Any], None],
        on_exit: Callable[[Exit], None],
        *,
        defaults: Mapping[str, str] | None = None,
        own_session: bool = False,
    ) -> None:
        """``defaults`` are environment variables. ``own_session`` keeps Ctrl-C from the child."""
        search_path = os.pathsep.join(filter(None, sys.path))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the child has ended
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**(defaults or {}), **variables(), "PYTHONPATH": search_path},
            start_new_session=own_session,
        )
        assert self._process.stdin is not None
        self._outbox = _Outbox(self._process.stdin)
        self._reader = threading.Thread(
            target=self._read, args=(on_message, on_exit), name="selfrec", daemon=True
        )
        self._reader.start()

    def send(self, message: object) -> None:
        """Queue a message. Any thread or signal handler may call this."""
        self._outbox.send(message)

    def end(self, patience: float = 0) -> None:
        """Close the child's input, give it so many seconds to tidy up, and kill it."""
        self._outbox.close()
        if patience:
            self._reader.join(patience)
        self._process.kill()

    def _read(self, on_message: Callable[[Any], None], on_exit: Callable[[Exit], None]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe, self._log as log:
            for message in _messages(pipe):
                on_message(message)
            self._outbox.close()
            status = self._process.wait()
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_BYTES))
            printed = log.read().decode(errors="replace").strip()
        on_exit(Exit(status, printed.rpartition("\n")[2]))


class Parent:
    """The child's end. Whatever a library prints goes to the parent's log, and it reads nothing."""

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._outbox = _Outbox(os.fdopen(os.dup(1), "wb"))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()

    def send(self, message: object) -> None:
        """Queue a message. Any thread may call this."""
        self._outbox.send(message)

    def messages(self) -> Iterator[Any]:
        """Each message, until the parent has closed the pipe or gone."""
        return _messages(self._requests)


class _Outbox:
    """Writes messages to a pipe from a thread of its own."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        threading.Thread(target=self._write, args=[pipe], name="selfrec", daemon=True).start()

    def send(self, message: object) -> None:
        self._queue.put(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def close(self) -> None:
        self._queue.put(None)

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            for message in iter(self._queue.get, None):
                pipe.write(message)
                pipe.flush()


def _messages(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _end_with(parent: int) -> None:
    """End soon after the parent, even if a fork of it keeps the pipe open."""
    while os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    time.sleep(_SECONDS_BETWEEN_LOOKS)  # The end of the input may have set off some tidying up.
    os._exit(1)
