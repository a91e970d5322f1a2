"""Prompts that start alike, sent so that the provider's prompt cache serves the shared start.

No study says what its prompts share. A run asks far ahead of its slots, so a prompt's siblings
are found among the requests that are waiting. A start is marked only if one of them shares it,
and so a write to the cache is always followed by a read that pays for it.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from pytest_selfrec.core.requests import Reply, Request
from pytest_selfrec.engine.limits import Slots
from pytest_selfrec.providers.base import Caching
from pytest_selfrec.providers.hosted import turns

_NEW_LINE = re.compile(r"\n(?=\S)")
_LIFE = 270.0
"""Seconds for which an unused prefix counts as cached. The shortest-lived caches give 300."""
_LONGEST_WAIT = 30.0
"""For a sibling to come, or for the first request, which is cached long before a slow reply."""
_GLANCE = 0.02
_MOST_WRITES = 3
_MOST_READS_AT_HOME = 64
"""A prefix with more readers is shared by many samples, which one replica should not serve."""
_MISSES_TO_STOP = 16
_MOST_FORESEEN = 200_000


class Prefix(NamedTuple):
    """A prompt up to the end of a line or a turn."""

    key: int
    size: int
    """Its characters."""


def prefixes_of(request: Request, least_tokens: int) -> list[Prefix]:
    """The request's prefixes that are long enough to be cached, shortest first."""
    # A change of reasoning settings empties the providers' caches.
    key = hash((request.thinks, request.settings.thinking_tokens))
    found, size, size_in_bytes = [], 0, 0
    for role, text in turns(request.messages):
        ends = [line.end() for line in _NEW_LINE.finditer(text)]
        for start, end in pairwise([0, *ends, len(text)]):
            line = text[start:end]
            key, size = hash((key, role, start, line)), size + len(line)
            size_in_bytes += len(line.encode(errors="replace"))
            # OpenAI takes no mark in an assistant's turn, and Anthropic no blank block.
            if size_in_bytes >= 4 * least_tokens and role != "assistant" and not line.isspace():
                found.append(Prefix(key, size))
    return found


def _is_worth_adding(size: int, cached: int) -> bool:
    """Whether a longer prefix saves enough to have its siblings wait a second time."""
    return not cached or size - cached >= max(1024, cached // 10)


@dataclass
class _Cached:
    """A prefix that the provider has, or is being sent."""

    missing: int
    """How many requests must yet be answered before the next one hits."""
    used: float = 0.0
    leader: asyncio.Event | None = None
    """Set when the request that is writing it has ended."""
    reads: int = 0
    replica: int | None = None


@dataclass
class Turn:
    """One attempt's part in the cache. The dispatcher fills in ``replica`` and ``reply``."""

    marks: tuple[int, ...] = ()
    replica: int | None = None
    """The replica that holds the prefix, and then the one that was asked."""
    reply: Reply | None = None
    reads: bool = False
    writes: list[_Cached] = field(default_factory=list)


class PromptCache:
    """What one model's provider has cached, and the order in which its long prompts go.

    ``texts_are_coming`` says whether any model of the run is writing something that further
    verdicts may be waiting for.
    """

    def __init__(self, rule: Caching, slots: Slots, texts_are_coming: Callable[[], bool]) -> None:
        self._rule = rule
        self._slots = slots
        self._texts_are_coming = texts_are_coming
        self._waiting: Counter[int] = Counter()
        self._cached: OrderedDict[int, _Cached] = OrderedDict()
        self._newest: Sequence[Prefix] = ()
        self._misses = 0

    @property
    def gave_up(self) -> bool:
        """Whether marking has stopped, as the server bills for writes and gives no reads."""
        return self._misses >= _MISSES_TO_STOP

    @asynccontextmanager
    async def turn(self, request: Request, prefixes: Sequence[Prefix]) -> AsyncIterator[Turn]:
        """Hold a slot, once no other request is still writing one of these prefixes."""
        self._waiting.update(prefix.key for prefix in prefixes)
        try:
            await self._await_siblings(request, prefixes)
            await self._take_slot(prefixes)
            turn = self._begin(prefixes)
        finally:
            for key, _ in prefixes:
                self._waiting[key] -= 1
                if not self._waiting[key]:
                    del self._waiting[key]
        try:
            yield turn
        finally:
            self._end(turn)
            self._slots.release()

    async def _await_siblings(self, request: Request, prefixes: Sequence[Prefix]) -> None:
        """Let the rest of a sample come. Only a direct verdict, which holds up no other request,
        waits long: while texts are being written, or the run has yet to start the next case."""
        self._newest, first = prefixes, prefixes[0].key
        deadline = time.monotonic() + _LONGEST_WAIT
        await asyncio.sleep(_GLANCE)
        while request.options and self._waiting[first] == 1 and time.monotonic() < deadline:
            is_last = self._newest is prefixes and self._slots.busy
            if not (is_last or self._texts_are_coming()) or self._known(prefixes):
                return
            await asyncio.sleep(5 * _GLANCE)

    async def _take_slot(self, prefixes: Sequence[Prefix]) -> None:
        await self._slots.take()
        while writing := [(c, c.leader) for _, c in self._known(prefixes) if c.leader]:
            cached, leader = writing[0]
            self._slots.release()
            try:
                await asyncio.wait_for(leader.wait(), _LONGEST_WAIT)
            except TimeoutError:
                cached.leader, cached.missing = None, 0
                leader.set()
            await self._slots.take(ahead=True)

    def _known(self, prefixes: Sequence[Prefix]) -> list[tuple[Prefix, _Cached]]:
        return [(each, self._cached[each.key]) for each in prefixes if each.key in self._cached]

    def _begin(self, prefixes: Sequence[Prefix]) -> Turn:
        """Read the longest prefix that is cached, and write those at which siblings part."""
        now, turn, ends = time.monotonic(), Turn(), [0]
        self._forget_before(now - _LIFE)
        for prefix, cached in self._known(prefixes):
            if not cached.missing:
                ends, turn.reads = [0, prefix.size], True
                cached.reads += 1
                turn.replica = cached.replica if cached.reads <= _MOST_READS_AT_HOME else None
                self._touch(prefix, now)
        sharers = [self._waiting[prefix.key] for prefix in prefixes]
        for prefix, (here, beyond) in zip(prefixes, pairwise([*sharers, 1]), strict=True):
            pays = here > beyond and _is_worth_adding(prefix.size, ends[-1])
            if pays and len(turn.writes) < _MOST_WRITES:
                cached = self._cached.setdefault(prefix.key, _Cached(self._rule.misses))
                cached.leader = asyncio.Event()
                if cached.replica is not None:
                    turn.replica = cached.replica
                turn.writes.append(cached)
                ends.append(prefix.size)
                self._touch(prefix, now)
        if self._rule.marks and not self.gave_up:
            turn.marks = tuple(ends[1:])
        return turn

    def _end(self, turn: Turn) -> None:
        for cached in turn.writes:
            if turn.reply:
                cached.missing, cached.replica = max(cached.missing - 1, 0), turn.replica
            if cached.leader:
                cached.leader.set()
                cached.leader = None
        usage = turn.reply.usage if turn.reply else None
        if turn.reads and turn.marks and usage and not self.gave_up:
            missed = usage.cache_write and not usage.cached
            self._misses = self._misses + 1 if missed else 0

    def _touch(self, prefix: Prefix, now: float) -> None:
        self._cached[prefix.key].used = now
        self._cached.move_to_end(prefix.key)

    def _forget_before(self, moment: float) -> None:
        while self._cached and next(iter(self._cached.values())).used < moment:
            self._cached.popitem(last=False)


class Foresight:
    """A dry run's ``PromptCache``. It sees one request at a time, so it counts a write with the
    first sibling that reads it."""

    def __init__(self, rule: Caching) -> None:
        self._rule = rule
        self._seen: OrderedDict[int, int] = OrderedDict()
        """How many requests had each prefix, or -1 once it is cached."""

    def tokens(self, prefixes: Sequence[Prefix]) -> tuple[int, int]:
        """The tokens read from the cache, and those that are billed as written."""
        seen = self._seen
        cached = max((size for key, size in prefixes if seen.get(key) == -1), default=0)
        shared = [size for key, size in prefixes if seen.get(key, 0) >= self._rule.misses]
        read = max([cached, *shared])
        if self._rule.marks and not _is_worth_adding(read, cached):
            read = cached
        for key, size in prefixes:
            seen[key] = -1 if size <= read else seen.get(key, 0) + 1
            seen.move_to_end(key)
        while len(seen) > _MOST_FORESEEN:
            seen.popitem(last=False)
        written = read - cached if self._rule.marks else 0
        return read // 4, written // 4
