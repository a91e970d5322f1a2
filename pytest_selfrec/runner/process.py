"""A ``Runner`` in a process of its own, so that a long sweep and pytest each have a core.

A message is ``(number, method, arguments)`` one way and ``(number, answer)`` the other. The process
leaves Ctrl-C and SIGTERM to its parent.
"""

from __future__ import annotations

import gc
import itertools
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from pytest_selfrec.core.children import Child, Exit, Parent
from pytest_selfrec.core.speed import seldom_searched
from pytest_selfrec.core.text import one_line
from pytest_selfrec.runner.ending import Draft, Ending
from pytest_selfrec.runner.plans import RunOptions, Selections, described
from pytest_selfrec.runner.runner import STOPPED, Answer, Runner, portable, wait_for

_SECONDS_TO_EXIT = 2


class RunnerProcess:
    """What pytest uses of a ``Runner``, passed on to one in a child process."""

    def __init__(self, options: RunOptions, say: Callable[[str], None]) -> None:
        self.options = options
        self._say = say
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Answer]] = {}
        self._death = ""
        self._child = Child(__name__, self._receive, self._note_exit)
        self._child.send(options)

    def prepare(self, selections: Selections) -> Future[Answer]:
        return self.call("prepare", described(selections))

    def call(self, method: str, *args: Any) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._waiting[number := next(self._numbers)] = answer
        self._child.send((number, method, args))
        if self._death:
            self._stop_waiting()
        return answer

    def give_way(self) -> None:
        """Do nothing: the engine has a GIL of its own."""

    def progress(self) -> tuple[int, int, str, list[str]]:
        kind, value = self.call("progress").result()
        return value if kind == "ok" else (0, 0, "", [])

    def stop(self, reason: str) -> None:
        self._child.send((None, "stop", [reason]))

    def finish(self, *, report: bool) -> Ending:
        try:
            kind, value = wait_for(self.call("finish", report))
        finally:
            self._child.end(_SECONDS_TO_EXIT)
        if kind != "ok":
            return Ending([value or self._death], failed=True)
        ending: Ending = value
        return ending

    def _receive(self, message: tuple[int | None, Any]) -> None:
        number, content = message
        if number is None:
            self._say(content)
        else:
            self._waiting.pop(number).set_result(content)

    def _note_exit(self, exit: Exit) -> None:
        self._death = one_line(
            f"The engine's process ended with status {exit.status}. The replies so far are stored: "
            f"run the same command to go on. {exit.last_words}",
            700,
        )
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        with suppress(KeyError):
            while True:
                self._waiting.popitem()[1].set_result(STOPPED)


def _start(runner: Runner, method: str, args: list[Any]) -> Future[Answer]:
    if method == "prepare":
        prepared = runner.prepare(*args)
        prepared.add_done_callback(lambda _: gc.freeze())
        return prepared
    if method not in ("progress", "finish"):
        return runner.call(method, *args)
    answer: Future[Answer] = Future()

    def finish() -> None:
        try:
            ending = runner.finish(report=args[0])
            if ending.draft:  # The parent reads the table again, with studies of its own.
                ending.draft = Draft(ending.draft.path, {}, None)
            answer.set_result(("ok", ending))
        except Exception as error:
            answer.set_exception(error)

    if method == "finish":
        threading.Thread(target=finish, daemon=True).start()
    else:
        answer.set_result(("ok", runner.progress()))
    return answer


@seldom_searched()
def _serve() -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: None)
    parent = Parent()
    send, messages = parent.send, parent.messages()
    runner = Runner(next(messages), lambda line: send((None, line)))

    def reply(number: int, answer: Future[Answer]) -> None:
        send((number, portable(answer)))

    try:
        for number, method, args in messages:
            if method == "stop":
                runner.stop(*args)
            else:
                _start(runner, method, args).add_done_callback(partial(reply, number))
    finally:
        runner.stop("pytest has ended")
        runner.discard()
    os._exit(0)


if __name__ == "__main__":
    _serve()
