"""What a user's code reads as it runs, so that we can tell later whether any of it has changed."""

from __future__ import annotations

import os
import re
import stat
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from typing import Any

from pytest_selfrec.core.redaction import variables
from pytest_selfrec.core.seeds import digest

_SESSION_VARIABLES = re.compile(
    r"_|OLDPWD|SHLVL|COLUMNS|LINES|DISPLAY|WINDOWID|STY|TMUX(_PANE)?|I?TERM_SESSION_ID|WT_SESSION"
    r"|(PYTEST|SSH|XDG_SESSION|DBUS|GNOME_TERMINAL|VSCODE|JPY)_\w+"
)
"""What differs from one terminal or test to the next."""
_THE_SYSTEMS = ("/proc/", "/sys/")
_WRITING = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset(["open", "subprocess.Popen", "socket.getaddrinfo", "socket.connect"])
_THREADS_OF_AN_ENGINE = ("selfrec", "asyncio")


def environment() -> str:
    """A hash of the working folder and the environment variables."""
    kept = {name: it for name, it in variables().items() if not _SESSION_VARIABLES.fullmatch(name)}
    return digest(os.getcwd(), kept)


def stamp(path: str) -> str:
    """A file's size and time of change; blank if there is no such file."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{found.st_size} {found.st_mtime_ns}" if stat.S_ISREG(found.st_mode) else ""


def are_unchanged(stamps: Mapping[str, str]) -> bool:
    return all(stamp(path) == was for path, was in stamps.items())


class Reads:
    """The files that some code has opened. Those that it writes, such as a log, do not count."""

    def __init__(self) -> None:
        self.changes = 0
        """Rises whenever ``stamps`` would give something new."""
        self._read: dict[str, str] = {}
        self._written: set[str] = set()

    def __contains__(self, path: os.PathLike[str]) -> bool:
        return os.path.abspath(path) in self._read

    def stamps(self) -> dict[str, str]:
        """Each file's ``stamp`` as it was when first read."""
        return self._read.copy()

    def written(self) -> set[str]:
        return self._written.copy()

    def absorb(self, other: Reads) -> None:
        self._read.update(other.stamps())
        self.changes += 1

    def note(self, file: str | bytes | os.PathLike[str], *, writing: bool = False) -> None:
        path = os.path.abspath(os.fsdecode(file))
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        if writing:
            self._written.add(path)
            if self._read.pop(path, None) is not None:
                self.changes += 1
        elif not (path in self._read or path in self._written or path.startswith(_THE_SYSTEMS)):
            self._read[path] = stamp(path)
            self.changes += 1


class Watch:
    """Follows some code, with the tasks and threads that it starts, through Python's audit events.

    It notes the files that the code opens or hands to another program. While it is ``offline``,
    the code's connections are refused.
    """

    def __init__(self) -> None:
        self.reads = Reads()
        self.offline = False
        self.was_refused = False
        """Whether the code has tried to connect while ``offline``."""
        self._older_threads = set(threading.enumerate())

    @contextmanager
    def following(self) -> Iterator[None]:
        _listen()
        token = _current.set(self)
        _at_work.append(self)
        try:
            yield
        finally:
            _at_work.remove(self)
            _current.reset(token)

    def may_have_started(self, thread: threading.Thread) -> bool:
        """Python does not say who starts a thread, so any new one counts, except an engine's."""
        return not (thread in self._older_threads or thread.name.startswith(_THREADS_OF_AN_ENGINE))

    def hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if not isinstance(args[0], int):
                self.reads.note(args[0], writing=bool(args[2] & _WRITING))
        elif event == "subprocess.Popen":
            command = args[1] if isinstance(args[1], list | tuple) else [args[1]]
            for argument in map(os.fsdecode, command):
                for word in filter(os.path.isfile, {argument, *argument.split()}):
                    self.reads.note(word)
        elif self.offline and (event == "socket.getaddrinfo" or isinstance(args[1], tuple)):
            self.was_refused = True
            raise ConnectionRefusedError("this run is offline")


_current: ContextVar[Watch | None] = ContextVar("selfrec_watch", default=None)
_at_work: list[Watch] = []
"""A watch for each piece of code that is being followed now."""


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so it is added only once there is code to follow."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        if watch := _current.get():
            watch.hear(event, args)
            return
        for watch in set(_at_work):
            if watch.may_have_started(threading.current_thread()):
                watch.hear(event, args)

    sys.addaudithook(hook)
