"""Doing a part of a report on a second core. Forking is safe only in a process of our own."""

from __future__ import annotations

import sys
from collections.abc import Callable
from multiprocessing import get_context
from typing import TypeVar

T = TypeVar("T")

_allowed = False


def allow() -> None:
    """Let ``start`` fork from now on. On macOS, the system's libraries do not survive that."""
    global _allowed
    _allowed = sys.platform == "linux"


def start(work: Callable[[], T]) -> Callable[[], T]:
    """Begin the work if a fork is allowed. The function returned waits for it, or else does it."""
    if not _allowed:
        return work
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def send() -> None:
        receiver.close()  # Or sending would block for ever if the parent were killed.
        sender.send(work())

    with sender:
        context.Process(target=send, daemon=True).start()

    def result() -> T:
        with receiver:
            value: T = receiver.recv()
        return value

    return result
