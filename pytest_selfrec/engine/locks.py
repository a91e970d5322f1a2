"""Keeps two runs that share a store from paying for the same thing at the same time."""

from __future__ import annotations

import asyncio
import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


class KeyLocks:
    """Locks by key. Each is on one byte of a file, so it ends with its process, however that dies.

    Where the system has no such locks, every one is granted.
    """

    def __init__(self, folder: Path) -> None:
        self._fd: int | None = None
        if sys.platform != "win32":
            with suppress(OSError):
                self._fd = os.open(folder / "claims.lock", os.O_RDWR | os.O_CREAT, 0o666)

    def take(self, key: str) -> bool:
        """Lock a hex key, unless another run has."""
        if sys.platform != "win32" and self._fd is not None:
            try:
                fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(key[:15], 16))
            except OSError as error:
                return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True

    async def wait_for(self, key: str) -> None:
        while not self.take(key):
            await asyncio.sleep(0.1)

    def release(self, key: str) -> None:
        if sys.platform != "win32" and self._fd is not None:
            with suppress(OSError):
                fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, int(key[:15], 16))

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
