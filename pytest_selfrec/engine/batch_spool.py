"""The requests that wait for the next wave. Their texts lie on disk, not in memory."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pytest_selfrec.core.errors import NoReply
from pytest_selfrec.core.models import Model
from pytest_selfrec.engine.dispatcher import Dispatcher
from pytest_selfrec.engine.encoding import to_json
from pytest_selfrec.engine.store import Store
from pytest_selfrec.providers.base import BatchApi

_ENVELOPE_BYTES = 1024
_MOST_ROWS = 10_000
"""A batch is built and read in one go, which must not hold up live requests or Ctrl-C."""


class Route(NamedTuple):
    """What the rows of one batch have in common."""

    model: Model
    """The model as the suite names it. If tuned, the dispatcher's is the one that answers."""
    dispatcher: Dispatcher
    api: BatchApi
    identity: str
    endpoint: str | None = None


class Waiting(NamedTuple):
    key: str
    route: Route
    worst: float
    size: int


class Spool:
    """The waiting rows, in a temporary table that ends with the run: the next one asks again."""

    def __init__(self, store: Store) -> None:
        self.waiting: dict[str, Waiting] = {}
        self._store = store

    def add(self, key: str, route: Route, worst: float, row: dict[str, Any]) -> None:
        # Counted with the spaces that an SDK may write.
        size = len(json.dumps(row)) + 2
        if size + _ENVELOPE_BYTES > route.api.max_bytes:
            raise NoReply(f"{route.model.name}: a request is larger than a whole batch may be.")
        if not self.waiting:
            self._store.execute("CREATE TEMP TABLE IF NOT EXISTS spool (key PRIMARY KEY, row)")
        self._store.execute("INSERT OR REPLACE INTO spool VALUES (?, ?)", (key, to_json(row)))
        self.waiting[key] = Waiting(key, route._replace(endpoint=row.get("url")), worst, size)

    def read(self, keys: Iterable[str]) -> list[dict[str, Any]]:
        sql = "DELETE FROM spool WHERE key = ? RETURNING row"
        return [json.loads(self._store.execute(sql, (key,))[0][0]) for key in keys]


def split(rows: Iterable[Waiting]) -> Iterator[list[Waiting]]:
    """The rows as batches, each for one route and within its provider's limits."""
    filling: dict[Route, tuple[list[Waiting], int]] = {}
    for row in rows:
        batch, size = filling.get(row.route) or ([], _ENVELOPE_BYTES)
        api = row.route.api
        if len(batch) == min(api.max_rows, _MOST_ROWS) or size + row.size > api.max_bytes:
            yield batch
            batch, size = [], _ENVELOPE_BYTES
        batch.append(row)
        filling[row.route] = (batch, size + row.size)
    yield from (batch for batch, _ in filling.values())
